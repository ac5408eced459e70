"""The neural model at inference: it encodes, and then fuses."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from hatesift.core.reading import Reading, TextWindow, passages_of
from hatesift.encoders import hub, runtime
from hatesift.encoders.text.encoder import TextEncoder
from hatesift.fusion.extras import Extras
from hatesift.fusion.folder import FUSION_WEIGHTS, ModelFolder
from hatesift.fusion.model import Logits
from hatesift.fusion.windows import WORDED, Window, lay_out, shape_of, stack, vectors_of

_BATCH_STEPS = 8192


class NeuralModel:
    def __init__(self, folder: ModelFolder, threads: int, *, on_gpu: bool | None = None) -> None:
        self.folder, self._threads, self._on_gpu = folder, threads, on_gpu

    @cached_property
    def text(self) -> TextEncoder:
        assert self.folder.recipe.text
        on_gpu = runtime.has_gpu() if self._on_gpu is None else self._on_gpu
        return TextEncoder(self.folder.recipe.text, self.folder.text_weights, self._threads, on_gpu=on_gpu)

    @cached_property
    def _head(self) -> runtime.Runner:
        # The head is too small to gain from int8, a GPU or a second thread.
        return runtime.compiled(_compile_head(self.folder) / "fusion.onnx", 1)

    @cached_property
    def _extras(self) -> Extras | None:
        settings = self.folder.recipe.extras
        return Extras.load(settings, self.folder.path) if settings.has_vector else None

    def warm(self) -> None:
        _ = self._head, self._extras

    def encode(self, texts: Sequence[str], *, explain: bool = False) -> list[list[TextWindow]]:
        return self.text.encode(texts, explain=explain)

    def logits(self, readings: Sequence[Reading], *, explain: bool = False) -> Logits:
        if fresh := [passage for passage in passages_of(readings) if not passage.windows]:
            self.text.fill(fresh, explain=explain)
        windows = lay_out(readings, self.folder.recipe, self._extras)
        logits, _ = self.fuse([window for each in windows for window in each])
        return Logits.from_windows(self.folder.tasks, windows, logits)

    def fuse(self, windows: Sequence[Window]) -> tuple[np.ndarray, np.ndarray]:
        """Logits [windows, keys], and the attention [windows, streams] paid to each stream of the manifest."""
        widths = self.folder.manifest.widths
        shapes = [shape_of(window) for window in windows]
        logits = np.zeros((len(windows), len(self.folder.tasks.keys)), np.float32)
        attention = np.zeros((len(windows), len(widths)), np.float32)
        for batch in runtime.same_shape_batches(
            shapes, lambda at: _BATCH_STEPS // max(1, sum(n for _, n in shapes[at]))
        ):
            logits[batch], attention[batch] = self._head(self.inputs([windows[index] for index in batch]))
        return logits, attention

    def inputs(self, windows: Sequence[Window]) -> dict[str, np.ndarray]:
        """What the fusion network takes, for windows whose words have been encoded."""
        recipe, widths = self.folder.recipe, self.folder.manifest.widths
        inputs, texts = stack(windows, widths, per_token=bool(recipe.text and recipe.text.top == "tokens"))
        if "words" in widths:
            vectors = vectors_of(texts, widths["words"])
            inputs |= {stream: vectors[inputs[stream]] for stream in WORDED if stream in widths}
        return inputs


def _compile_head(folder: ModelFolder) -> Path:
    weights, widths, recipe = folder.path / FUSION_WEIGHTS, folder.manifest.widths, folder.recipe

    def compile_into(target: Path) -> None:
        import torch

        from hatesift.fusion.network import FusionNetwork

        network = FusionNetwork(recipe, widths, len(folder.tasks.keys))
        network.load(weights)
        example: dict[str, torch.Tensor] = {}
        for steps, (stream, width) in enumerate(widths.items(), start=9):
            example[stream] = torch.zeros(2, steps, width)
            example[f"{stream}_mask"] = torch.ones(2, steps, dtype=torch.bool)
            if stream == "words":
                example["sources"] = torch.zeros(2, steps, dtype=torch.long)
        runtime.export(network, example, dict.fromkeys(example, (0, 1)), "fp32", target / "fusion.onnx")

    learned = hashlib.sha256(weights.read_bytes()).hexdigest()
    key = [learned, recipe.fusion.model_dump(), recipe.plugins(), list(widths), runtime.GRAPH_VERSION]
    return hub.made_once("head", key, compile_into)
