"""The whole trainable network, from a batch of examples to its loss."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from hatesift.core.errors import InputError
from hatesift.core.reading import SENSES, Stream, TextWindow, passages_of
from hatesift.core.recipe import Recipe
from hatesift.core.tasks import Tasks
from hatesift.encoders.text.network import TextNetwork
from hatesift.encoders.text.tokens import Windower
from hatesift.fusion.folder import FUSION_WEIGHTS, TEXT_WEIGHTS, ModelFolder
from hatesift.fusion.locate import locate
from hatesift.fusion.network import FusionNetwork, Standardize
from hatesift.fusion.windows import Window, Words, stack, vectors_of, windows_of, worst
from hatesift.pipelines.training.examples import Example

# An example with the windows that stand for it.
Laid = tuple[Example, list[Window]]
_ENOUGH_ROWS = 5000


def feature_samples(examples: Iterable[Example], wanted: Sequence[Stream]) -> dict[Stream, np.ndarray]:
    """Some frozen features of each stream that the data has, to learn their width, mean and spread from."""
    found: dict[Stream, list[np.ndarray]] = {stream: [] for stream in wanted}
    for example in examples:
        if all(len(rows) >= _ENOUGH_ROWS for rows in found.values()):
            break
        for part in example.reading:
            rows: list[tuple[Stream, Any]] = [
                (each.sense, each.values[:: 1 + len(each.values) // 8]) for each in part.signals
            ]
            rows += [("words", [w.vector]) for each in part.passages for w in each.windows if w.vector is not None]
            for stream, values in rows:
                if stream in found:
                    found[stream] += islice(values, max(0, _ENOUGH_ROWS - len(found[stream])))
    return {stream: np.array(rows, np.float32) for stream, rows in found.items() if rows}


class Trainable(nn.Module):
    def __init__(self, recipe: Recipe, widths: dict[Stream, int], text: TextNetwork | None) -> None:
        super().__init__()
        self.recipe, self.tasks, self.widths, self.text = recipe, Tasks(recipe.tasks), widths, text
        self.fusion = FusionNetwork(recipe.fusion, widths, len(self.tasks.keys))
        self._windower = Windower(recipe.text) if text and recipe.text else None

    @classmethod
    def start(cls, recipe: Recipe, examples: Iterable[Example], device: torch.device) -> "Trainable":
        """A network to train, with a top for each stream that the recipe reads and the data has."""
        parent = locate(recipe.train.start_from) if recipe.train.start_from else None
        text = None
        if recipe.text and recipe.text.tuning != "frozen":
            # On a CPU, the backward pass of fused attention is slower than that of plain matrix products.
            text = TextNetwork(
                recipe.text, parent.text_weights if parent else None, "eager" if device.type == "cpu" else "sdpa"
            )
            text.unfreeze()
        frozen: list[Stream] = ["words"] if recipe.text and not text else []
        samples = feature_samples(examples, frozen + [sense for sense in SENSES if recipe.settings_of(sense)])
        widths: dict[Stream, int] = {"words": text.dim} if text else {}
        widths |= {stream: rows.shape[1] for stream, rows in samples.items()}
        if not widths:
            raise InputError("The training rows hold nothing that this recipe reads.")
        network = cls(recipe, widths, text)
        for stream, rows in samples.items():
            network.fusion.standardize[stream] = Standardize.fitted(torch.from_numpy(rows))
        if parent and text and _same_head(parent, network):
            network.fusion.load_state_dict(load_file(parent.path / FUSION_WEIGHTS))
        return network.to(device)

    @classmethod
    def load(cls, folder: ModelFolder) -> "Trainable":
        settings = folder.recipe.text
        tuned = settings is not None and settings.tuning != "frozen"
        text = TextNetwork(settings, folder.text_weights) if settings and tuned else None
        network = cls(folder.recipe, folder.manifest.widths, text)
        network.fusion.load_state_dict(load_file(folder.path / FUSION_WEIGHTS))
        return network.eval()

    def save(self, folder: Path) -> None:
        save_file({name: value.cpu() for name, value in self.fusion.state_dict().items()}, folder / FUSION_WEIGHTS)
        if self.text:
            save_file(self.text.learned(), folder / TEXT_WEIGHTS)

    def lay_out(self, examples: Sequence[Example]) -> list[Laid]:
        if self._windower:
            for marked in (False, True):
                passages = passages_of(each.reading for each in examples if self._has_rationale(each) == marked)
                for passage, windows in zip(
                    passages, self._windower([p.text for p in passages], token_spans=marked), strict=True
                ):
                    passage.windows = windows
        together = self.recipe.fusion.kind != "apart"
        return [(example, windows_of(example.reading, together)) for example in examples]

    def _has_rationale(self, example: Example) -> bool:
        return bool(self.recipe.text and self.recipe.text.rationales and example.rationale)

    def forward(self, batch: Sequence[Laid]) -> tuple[Tensor, Tensor]:
        """The logits [posts, keys] of each post's worst window, and the batch's summed rationale loss."""
        device = self.fusion.head.weight.device
        arrays, texts = stack([window for _, windows in batch for window in windows], self.widths)
        inputs = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
        rationale_loss = torch.zeros((), device=device)
        if self.text and texts:
            vectors, marks = self._encode(texts, device)
            rationale_loss = self._rationale_loss(batch, marks.float())
            inputs["words"] = vectors[inputs["words"]]
        elif "words" in inputs:
            inputs["words"] = torch.from_numpy(vectors_of(texts, self.widths["words"])).to(device)[inputs["words"]]
        # The head is small, so half precision would save nothing here and blur the logits.
        with torch.autocast(device.type, enabled=False):
            logits = self.fusion(**inputs)
        rows = worst(self.tasks, logits.detach().cpu().numpy(), [len(windows) for _, windows in batch])
        return logits.gather(0, torch.from_numpy(rows).to(device)), rationale_loss

    def _encode(self, texts: list[TextWindow], device: torch.device) -> tuple[Tensor, Tensor]:
        assert self.text
        # A CPU keeps a compiled kernel for each shape that it has met, and their memory adds up. So shapes are few.
        longest = max(len(text.ids) for text in texts)
        step = 2 if longest <= 24 else 4 if longest <= 48 else 8
        lengths = torch.tensor([len(text.ids) for text in texts] + [1] * (-len(texts) % 8))
        mask = torch.arange(longest + (2 - longest) % step) < lengths[:, None]
        ids = torch.zeros(mask.shape, dtype=torch.long)
        ids[mask] = torch.tensor([id for text in texts for id in text.ids] + [0] * (len(lengths) - len(texts)))
        vectors, marks = self.text(self.text.embed(ids.to(device)), mask.to(device))
        return vectors.float(), marks

    def _rationale_loss(self, batch: Sequence[Laid], marks: Tensor) -> Tensor:
        truth, weights = np.zeros((2, *marks.shape), np.float32)
        items = (
            (each, item) for each, windows in batch for window in windows for item in window if isinstance(item, Words)
        )
        for row, (example, item) in enumerate(items):
            if example.rationale and item.window.token_spans and item.passage.source == "caption":
                tokens, spans = np.array(item.window.token_spans), np.array(example.rationale)
                truth[row, : len(tokens)] = ((tokens[:, :1] < spans[:, 1]) & (tokens[:, 1:] > spans[:, 0])).any(1)
                weights[row, : len(tokens)] = (tokens[:, 1] > tokens[:, 0]) / len(tokens)
        target, weight = (torch.from_numpy(array).to(marks.device) for array in (truth, weights))
        return binary_cross_entropy_with_logits(marks, target, weight, reduction="sum")

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Summed over posts. A missing label adds nothing."""
        known, targets = ~targets.isnan(), targets.nan_to_num()
        total = logits.new_zeros(())
        for _, task, columns in self.tasks:
            if task.kind == "multiclass":
                losses = -targets[:, columns] * logits[:, columns].log_softmax(1)
            else:
                losses = binary_cross_entropy_with_logits(logits[:, columns], targets[:, columns], reduction="none")
            total = total + task.weight * (losses * known[:, columns]).sum()
        return total


def _same_head(parent: ModelFolder, network: Trainable) -> bool:
    shape = {"kind", "dim", "layers", "heads"}
    return (
        parent.tasks.keys == network.tasks.keys
        and parent.manifest.widths == network.widths
        and parent.recipe.fusion.model_dump(include=shape) == network.recipe.fusion.model_dump(include=shape)
    )
