"""The classical model at inference. Its files are JSON and safetensors, so reading them runs no code."""

from collections.abc import Sequence
from dataclasses import fields
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from hatesift.core.errors import InputError
from hatesift.core.reading import Reading, TextWindow
from hatesift.core.recipe import Recipe
from hatesift.core.tasks import Tasks
from hatesift.fusion.classical.features import Features, Terms
from hatesift.fusion.classical.heads import HEADS, Head
from hatesift.fusion.classical.words import Wording
from hatesift.fusion.folder import ModelFolder
from hatesift.fusion.model import Logits
from hatesift.fusion.windows import Window, Words

TERMS, ARRAYS = "classical.json", "classical.safetensors"
_BATCH_WINDOWS = 2048


class _Stored(BaseModel):
    terms: Terms
    heads: list[str]


class Classifier:
    """The heads' scores, side by side, are the tasks' logits."""

    def __init__(self, recipe: Recipe, terms: Terms, arrays: dict[str, np.ndarray], heads: list[Head]) -> None:
        assert recipe.classical and recipe.text
        self._tasks, self._terms, self._arrays, self._heads = Tasks(recipe.tasks), terms, arrays, heads
        self._wording = Wording(recipe.classical, terms.stop_words, ethiopic=recipe.text.ethiopic)
        self._features = Features(recipe.classical, terms, arrays)

    def logits(self, readings: Sequence[Reading]) -> Logits:
        wordings: list[str] = []
        windows: list[list[Window]] = [[] for _ in readings]
        for own, reading in zip(windows, readings, strict=True):
            for index, passage in ((index, each) for index, part in enumerate(reading) for each in part.passages):
                found = self._wording.windows(passage.text)
                wordings += found
                own.extend([Words(index, passage, TextWindow(span))] for span in found.values())
        return Logits.from_windows(self._tasks, windows, self._scores(wordings))

    def _scores(self, wordings: list[str]) -> np.ndarray:
        scores = np.zeros((len(wordings), len(self._tasks.keys)), np.float32)
        for at in range(0, len(wordings), _BATCH_WINDOWS):
            features = self._features(wordings[at : at + _BATCH_WINDOWS])
            scores[at : at + _BATCH_WINDOWS] = np.hstack([head(features) for head in self._heads])
        return scores

    def save(self, folder: Path) -> None:
        stored = _Stored(terms=self._terms, heads=[type(head).__name__ for head in self._heads])
        (folder / TERMS).write_text(stored.model_dump_json(), encoding="utf-8")
        arrays = self._arrays | {
            f"{index}.{each.name}": getattr(head, each.name)
            for index, head in enumerate(self._heads)
            for each in fields(head)
        }
        save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, folder / ARRAYS)

    @classmethod
    def load(cls, recipe: Recipe, folder: Path) -> Classifier:
        try:
            stored, arrays = _Stored.model_validate_json((folder / TERMS).read_bytes()), load_file(folder / ARRAYS)
            heads = [
                HEADS[kind](*(arrays.pop(f"{index}.{each.name}") for each in fields(HEADS[kind])))
                for index, kind in enumerate(stored.heads)
            ]
            classifier = cls(recipe, stored.terms, arrays, heads)
            # Arrays that do not fit each other fail here, and not on someone's post.
            classifier._scores([""])
        except InputError:
            raise
        except (OSError, ValueError, LookupError, TypeError, SafetensorError) as error:
            raise InputError(f"{folder}: {TERMS} or {ARRAYS} is damaged: {str(error).splitlines()[0]}") from None
        return classifier


class ClassicalModel:
    def __init__(self, folder: ModelFolder) -> None:
        self.folder = folder

    @cached_property
    def _classifier(self) -> Classifier:
        return Classifier.load(self.folder.recipe, self.folder.path)

    def warm(self) -> None:
        _ = self._classifier

    def encode(self, texts: Sequence[str], *, explain: bool = False) -> list[list[TextWindow]]:
        return [[] for _ in texts]

    def logits(self, readings: Sequence[Reading], *, explain: bool = False) -> Logits:
        return self._classifier.logits(readings)
