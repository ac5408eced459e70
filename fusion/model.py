"""A model turns readings into logits. That is all that its callers know of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hatesift.core.reading import Reading, TextWindow
from hatesift.core.tasks import Tasks
from hatesift.fusion.folder import ModelFolder
from hatesift.fusion.windows import Window, worst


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
    def from_windows(cls, tasks: Tasks, windows: list[list[Window]], logits: np.ndarray) -> Logits:
        counts = [len(each) for each in windows if each]
        if not counts:
            return cls(windows, logits, [])
        harm = np.split(tasks.harm(tasks.probabilities(logits)), np.cumsum(counts)[:-1])
        return cls(windows, np.take_along_axis(logits, worst(tasks, logits, counts), 0), harm)


class Model(Protocol):
    """Each half loads when first needed, so that a replica that runs one never loads the other."""

    folder: ModelFolder

    def encode(self, texts: Sequence[str], *, explain: bool = False) -> list[list[TextWindow]]:
        """Work on passages that may be done ahead of `logits`, elsewhere. A model that has none gives no windows."""

    def logits(self, readings: Sequence[Reading], *, explain: bool = False) -> Logits: ...

    def warm(self) -> None:
        """Loads what `logits` needs for passages that have been through `encode`."""


def open_model(folder: ModelFolder, threads: int, *, on_gpu: bool | None = None) -> Model:
    if folder.recipe.vote:
        from hatesift.fusion.vote import VoteModel

        return VoteModel(folder, threads, on_gpu=on_gpu)
    if folder.recipe.classical:
        from hatesift.fusion.classical.model import ClassicalModel

        return ClassicalModel(folder)
    from hatesift.fusion.neural import NeuralModel

    return NeuralModel(folder, threads, on_gpu=on_gpu)
