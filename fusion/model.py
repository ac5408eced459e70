"""A model turns readings into logits. That is all that its callers know of it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np

from hatesift.core.reading import Reading, passages_of
from hatesift.core.tasks import Tasks
from hatesift.encoders import hub, runtime
from hatesift.encoders.text.encoder import TextEncoder
from hatesift.fusion.folder import FUSION_WEIGHTS, ModelFolder
from hatesift.fusion.windows import Window, shape_of, stack, vectors_of, windows_of, worst

_BATCH_STEPS = 8192


@dataclass
class Logits:
    """For each reading, its windows; and for those that have any, in order, the logits of the worst."""

    windows: list[list[Window]]
    values: np.ndarray  # [readings with windows, keys]
    # For each of those readings, the chance of harm in each of its windows, before calibration.
    window_harm: list[np.ndarray]

    @property
    def counts(self) -> list[int]:
        return [len(each) for each in self.windows if each]

    @classmethod
    def from_windows(cls, tasks: Tasks, windows: list[list[Window]], logits: np.ndarray) -> "Logits":
        counts = [len(each) for each in windows if each]
        if not counts:
            return cls(windows, logits, [])
        harm = np.split(tasks.harm(tasks.probabilities(logits)), np.cumsum(counts)[:-1])
        return cls(windows, np.take_along_axis(logits, worst(tasks, logits, counts), 0), harm)


class Model(Protocol):
    def logits(self, readings: Sequence[Reading], *, explain: bool = False) -> Logits: ...


class NeuralModel:
    """Encodes and fuses. Each half loads when first needed, so that a replica that runs one never loads the other."""

    def __init__(self, folder: ModelFolder, threads: int, *, on_gpu: bool | None = None) -> None:
        self.folder, self._threads, self._on_gpu = folder, threads, on_gpu

    @cached_property
    def text(self) -> TextEncoder:
        assert self.folder.recipe.text
        on_gpu = runtime.has_gpu() if self._on_gpu is None else self._on_gpu
        return TextEncoder(self.folder.recipe.text, self.folder.text_weights, self._threads, on_gpu=on_gpu)

    @cached_property
    def head(self) -> runtime.Runner:
        # The head is too small to gain from int8, a GPU or a second thread.
        return runtime.compiled(_compile_head(self.folder) / "fusion.onnx", 1)

    def logits(self, readings: Sequence[Reading], *, explain: bool = False) -> Logits:
        if fresh := [passage for passage in passages_of(readings) if not passage.windows]:
            self.text.fill(fresh, explain=explain)
        widths, tasks = self.folder.manifest.widths, self.folder.tasks
        together = self.folder.recipe.fusion.kind != "apart"
        windows = [windows_of(reading, together) for reading in readings]
        flat = [window for each in windows for window in each]
        shapes = [shape_of(window) for window in flat]
        logits = np.zeros((len(flat), len(tasks.keys)), np.float32)
        for batch in runtime.same_shape_batches(shapes, lambda at: _BATCH_STEPS // sum(n for _, n in shapes[at])):
            inputs, texts = stack([flat[index] for index in batch], widths)
            if "words" in widths:
                inputs["words"] = vectors_of(texts, widths["words"])[inputs["words"]]
            logits[batch] = self.head(inputs)[0]
        return Logits.from_windows(tasks, windows, logits)


def _compile_head(folder: ModelFolder) -> Path:
    weights, widths = folder.path / FUSION_WEIGHTS, folder.manifest.widths

    def compile_into(target: Path) -> None:
        import torch
        from safetensors.torch import load_file

        from hatesift.fusion.network import FusionNetwork

        network = FusionNetwork(folder.recipe.fusion, widths, len(folder.tasks.keys))
        network.load_state_dict(load_file(weights))
        example: dict[str, torch.Tensor] = {}
        for steps, (stream, width) in enumerate(widths.items(), start=3):
            example[stream] = torch.zeros(2, steps, width)
            example[f"{stream}_mask"] = torch.ones(2, steps, dtype=torch.bool)
            if stream == "words":
                example["sources"] = torch.zeros(2, steps, dtype=torch.long)
        runtime.export(network, example, dict.fromkeys(example, (0, 1)), "fp32", target / "fusion.onnx")

    key = [
        hashlib.sha256(weights.read_bytes()).hexdigest(),
        folder.recipe.fusion.model_dump(),
        list(widths),
        runtime.GRAPH_VERSION,
    ]
    return hub.made_once("fusion", key, compile_into)
