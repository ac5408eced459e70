"""What Ray Train's workers and tuning's trials ask of a trainer, whatever kind of model it fits."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import torch

from hatesift.core.recipe import Recipe
from hatesift.pipelines.training.examples import Examples


class Learner(Protocol):
    @property
    def finished(self) -> bool: ...

    def epochs(self) -> Iterator[dict[str, float]]:
        """Each epoch's figures, with its number as `epoch` and, higher being better, its `score`."""

    def save_checkpoint(self, folder: Path) -> None: ...

    def load_checkpoint(self, folder: Path) -> None: ...

    def save_best(self, folder: Path) -> None: ...


def trainer_for(recipe: Recipe, examples: Examples, device: torch.device) -> Learner:
    if recipe.classical:
        from hatesift.pipelines.training.classical import ClassicalTrainer

        return ClassicalTrainer(recipe, examples)
    from hatesift.pipelines.training.fit import Trainer

    return Trainer(recipe, examples, device)
