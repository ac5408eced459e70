"""The whole trainable network, from a batch of examples to its logits."""

import random
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from hatesift.core.errors import InputError
from hatesift.core.reading import SENSES, Stream, TextWindow, passages_of
from hatesift.core.recipe import Recipe
from hatesift.core.tasks import Tasks
from hatesift.encoders.runtime import same_shape_batches
from hatesift.encoders.text.encoder import TextEncoder
from hatesift.encoders.text.narrow import narrow
from hatesift.encoders.text.network import TextNetwork
from hatesift.encoders.text.tokens import VOCABULARY, Windower
from hatesift.fusion.extras import Extras
from hatesift.fusion.folder import FUSION_WEIGHTS, TEXT_WEIGHTS, ModelFolder
from hatesift.fusion.locate import locate
from hatesift.fusion.network import Fused, FusionNetwork, Standardize
from hatesift.fusion.windows import WORDED, Window, Words, lay_out, stack, vectors_of, worst
from hatesift.pipelines.training.augment import augment
from hatesift.pipelines.training.examples import Example, Examples
from hatesift.pipelines.training.extras import fit_extras
from hatesift.pipelines.training.split import TRAIN
from hatesift.pipelines.training.vectors import write_vectors

# An example with the windows that stand for it.
Laid = tuple[Example, list[Window]]
_ENOUGH_ROWS, _DRAWN_POSTS, _NARROWING_POSTS = 5000, 200_000, 1000


def feature_samples(examples: Iterable[Example], wanted: Sequence[Stream]) -> dict[Stream, np.ndarray]:
    """Some frozen features of each stream that the data has, to learn their width, mean and spread from."""
    found: dict[Any, list[np.ndarray]] = {stream: [] for stream in wanted}
    for example in examples:
        if all(len(rows) >= _ENOUGH_ROWS for rows in found.values()):
            break
        for part in example.reading:
            rows = [(each.sense, each.values) for each in part.signals]
            rows += [("words", w.vector) for each in part.passages for w in each.windows if w.vector is not None]  # type: ignore[misc]
            for stream, values in rows:
                if stream in found:
                    some = np.atleast_2d(values)
                    found[stream] += islice(some[:: 1 + len(some) // 8], max(0, _ENOUGH_ROWS - len(found[stream])))
    return {stream: np.array(rows, np.float32) for stream, rows in found.items() if rows}


class Trainable(nn.Module):
    def __init__(
        self, recipe: Recipe, widths: dict[Stream, int], text: TextNetwork | None, extras: Extras | None
    ) -> None:
        super().__init__()
        self.recipe, self.tasks, self.widths, self.text, self.extras = recipe, Tasks(recipe.tasks), widths, text, extras
        self.fusion = FusionNetwork(recipe, widths, len(self.tasks.keys))
        self._windower: Windower | None = None
        self._per_token = bool(recipe.text and recipe.text.top == "tokens")

    @classmethod
    def start(cls, recipe: Recipe, examples: Examples, device: torch.device) -> Trainable:
        """A network to train, with a top for each stream that the recipe reads and the data has."""
        parent = locate(recipe.train.start_from) if recipe.train.start_from else None
        worded = any(part.passages for each in examples.stream(TRAIN) for part in each.reading if not part.aside)
        text, windower = _start_text(recipe, examples, parent, device) if worded else (None, None)
        frozen: list[Stream] = ["words"] if recipe.cached_text else []
        samples = feature_samples(
            examples.stream(TRAIN), frozen + [each for each in SENSES if recipe.settings_of(each)]
        )
        widths: dict[Stream, int] = {"words": text.dim} if text else {}
        widths |= {stream: rows.shape[1] for stream, rows in samples.items()}
        if not widths:
            raise InputError("The training rows hold nothing that this recipe reads.")
        if recipe.extras.context:
            if not any(part.aside and part.passages for each in examples.stream(TRAIN) for part in each.reading):
                raise InputError("extras.context is set, and no training row has a `context`.")
            widths["context"] = widths["words"]
            samples |= {"context": samples["words"]} if "words" in samples else {}
        extras = fit_extras(recipe, examples.stream(TRAIN)) if recipe.extras.has_vector else None
        if extras:
            drawn = islice(examples.stream(TRAIN, [0]), _ENOUGH_ROWS)
            samples["extras"] = extras.vectors([each.reading for each in drawn])
            widths["extras"] = samples["extras"].shape[1]
        network = cls(recipe, widths, text, extras)
        network._windower = windower
        for stream, rows in samples.items():
            # Early fusion's layers were pretrained on word embeddings as they are.
            if stream != "words" or recipe.fusion.kind != "early":
                network.fusion.standardize[stream] = Standardize.fitted(torch.from_numpy(rows))
        if parent and text and _same_head(parent, network):
            network.fusion.load(parent.path / FUSION_WEIGHTS)
        return network.to(device)

    @classmethod
    def load(cls, folder: ModelFolder) -> Trainable:
        recipe, settings = folder.recipe, folder.recipe.trained_text
        text = TextNetwork(settings, folder.text_weights) if settings else None
        extras = Extras.load(recipe.extras, folder.path) if recipe.extras.has_vector else None
        network = cls(recipe, folder.manifest.widths, text, extras)
        network._windower = Windower(settings, folder.text_weights) if settings else None
        network.fusion.load(folder.path / FUSION_WEIGHTS)
        return network.eval()

    def save(self, folder: Path) -> None:
        save_file({name: value.cpu() for name, value in self.fusion.state_dict().items()}, folder / FUSION_WEIGHTS)
        if self.text:
            save_file(self.text.learned(), folder / TEXT_WEIGHTS)
        if self._windower and self.recipe.text and self.recipe.text.vectors:
            self._windower.tokenizer.save(str(folder / VOCABULARY), False)
        if self.extras:
            self.extras.save(folder)

    def lay_out(self, examples: Sequence[Example]) -> list[Laid]:
        if self._windower:
            for marked in (False, True):
                passages = passages_of(each.reading for each in examples if self._has_rationale(each) == marked)
                for passage, windows in zip(
                    passages, self._windower([p.text for p in passages], token_spans=marked), strict=True
                ):
                    passage.windows = windows
        elif fresh := [
            each for each in passages_of(e.reading for e in examples) if self.recipe.cached_text and not each.windows
        ]:
            self._frozen_text.fill(fresh)
        readings = [example.reading for example in examples]
        return list(zip(examples, lay_out(readings, self.recipe, self.extras), strict=True))

    @cached_property
    def _frozen_text(self) -> TextEncoder:
        """For augmented texts, which have no cached vectors."""
        assert self.recipe.text
        weights = locate(self.recipe.train.start_from).text_weights if self.recipe.train.start_from else None
        return TextEncoder(self.recipe.text, weights, torch.get_num_threads(), on_gpu=self.fusion.head.weight.is_cuda)

    def _has_rationale(self, example: Example) -> bool:
        return bool(self.recipe.text and self.recipe.text.rationales and example.rationale)

    def forward(self, batch: Sequence[Laid]) -> tuple[Fused, Tensor]:
        """What each post's worst window gave, and the batch's summed rationale loss."""
        device = self.fusion.head.weight.device
        arrays, texts = stack([each for _, windows in batch for each in windows], self.widths, self._per_token)
        inputs = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
        rationale_loss = torch.zeros((), device=device)
        if "words" in self.widths:
            if self.text and texts:
                vectors, marks = self._encode(texts, device)
                rationale_loss = self._rationale_loss(batch, marks.float())
            else:
                vectors = torch.from_numpy(vectors_of(texts, self.widths["words"])).to(device)
            inputs |= {stream: vectors[inputs[stream]] for stream in WORDED if stream in self.widths}
        # A small head would gain nothing from half precision, which blurs the logits.
        with nullcontext() if self.recipe.fusion.kind == "early" else torch.autocast(device.type, enabled=False):
            fused = self.fusion.fused(inputs)
        fused = fused._replace(logits=fused.logits.float(), vector=fused.vector.float(), alone=fused.alone.float())
        counts = [len(windows) for _, windows in batch]
        rows = torch.from_numpy(worst(self.tasks, fused.logits.detach().cpu().numpy(), counts)).to(device)
        return Fused(fused.logits.gather(0, rows), *(each[rows[:, 0]] for each in fused[1:])), rationale_loss

    def _encode(self, texts: list[TextWindow], device: torch.device) -> tuple[Tensor, Tensor]:
        assert self.text
        # A CPU keeps a compiled kernel for each shape that it has met, and their memory adds up. So shapes are few.
        longest = max(len(text.ids) for text in texts)
        step = 2 if longest <= 24 else 4 if longest <= 48 else 8
        lengths = torch.tensor([len(text.ids) for text in texts] + [1] * (-len(texts) % 8))
        mask = torch.arange(longest + (2 - longest) % step) < lengths[:, None]
        ids = torch.zeros(mask.shape, dtype=torch.long)
        ids[mask] = torch.tensor([id for text in texts for id in text.ids] + [0] * (len(lengths) - len(texts)))
        mask = mask.to(device)
        vectors, marks = self.text(self.text.embed(ids.to(device)), mask)
        return (vectors[mask] if self._per_token else vectors).float(), marks

    def _rationale_loss(self, batch: Sequence[Laid], marks: Tensor) -> Tensor:
        truth, weights = np.zeros((2, *marks.shape), np.float32)
        # In the order of `stack`, which puts earlier messages after all of these.
        items = (
            (each, item)
            for each, windows in batch
            for window in windows
            for item in window
            if isinstance(item, Words) and item.stream == "words"
        )
        for row, (example, item) in enumerate(items):
            if example.rationale and item.window.token_spans and item.passage.source == "caption":
                tokens, spans = np.array(item.window.token_spans), np.array(example.rationale)
                truth[row, : len(tokens)] = ((tokens[:, :1] < spans[:, 1]) & (tokens[:, 1:] > spans[:, 0])).any(1)
                weights[row, : len(tokens)] = (tokens[:, 1] > tokens[:, 0]) / len(tokens)
        target, weight = (torch.from_numpy(array).to(marks.device) for array in (truth, weights))
        return binary_cross_entropy_with_logits(marks, target, weight, reduction="sum")


def _start_text(
    recipe: Recipe, examples: Examples, parent: ModelFolder | None, device: torch.device
) -> tuple[TextNetwork | None, Windower | None]:
    if not (settings := recipe.trained_text):
        return None, None
    with tempfile.TemporaryDirectory() as scratch:
        weights = parent.text_weights if parent else None
        if settings.vectors and not weights:
            texts = (passage.text for each in examples.stream(TRAIN) for passage in passages_of([each.reading]))
            weights = write_vectors(settings, texts, recipe.train.seed, Path(scratch))
        # On a CPU, the backward pass of fused attention is slower than that of plain matrix products.
        text = TextNetwork(settings, weights, "eager" if device.type == "cpu" else "sdpa")
        windower = Windower(settings, weights)
    if settings.narrow:
        drawn = list(islice(examples.stream(TRAIN, [0]), _DRAWN_POSTS))
        chance = random.Random(0)
        some = augment(chance.sample(drawn, min(len(drawn), _NARROWING_POSTS)), recipe.train.augment, chance)
        found = windower([passage.text for passage in passages_of(each.reading for each in some)])
        ids = [windows[0].ids for windows in found]
        batches = same_shape_batches([len(each) for each in ids], lambda _: 64)
        narrow(text.backbone, settings.narrow, [text.embed(torch.tensor([ids[at] for at in each])) for each in batches])
    text.unfreeze()
    return text, windower


def _same_head(parent: ModelFolder, network: Trainable) -> bool:
    def shape(recipe: Recipe) -> object:
        tops = [section and section.top for section in (recipe.image, recipe.audio, recipe.video)]
        return recipe.fusion.model_dump(include={"kind", "dim", "layers", "heads"}), tops

    return (
        parent.tasks.keys == network.tasks.keys
        and parent.manifest.widths == network.widths
        and shape(parent.recipe) == shape(network.recipe)
        and not network.extras
    )
