"""A model's score for each post, beside its label. Kept with a run, they give intervals later, and hold no words."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from hatesift.core.recipe import Recipe
from hatesift.core.tasks import Task, Tasks
from hatesift.pipelines.tracking import Run, client

_FILE = "validation-scores.json"


def posts_of(fingerprint: str, recipe: Recipe, split: str) -> str:
    """Equal for models that held out the same posts."""
    train = recipe.train
    return f"{split} {fingerprint} {train.seed} {train.validation_share} {train.test_share}"


@dataclass
class Scores:
    """Of the deciding task. Arrays are [posts, width], and a target is NaN where the label is missing."""

    name: str
    task: Task
    chances: np.ndarray
    targets: np.ndarray
    # Equal for scores of the same posts.
    posts: str

    @classmethod
    def of(cls, tasks: Tasks, chances: np.ndarray, targets: np.ndarray, posts: str) -> Self:
        name, task, columns = next(iter(tasks))
        rows = ~np.isnan(targets[:, columns]).all(1)
        return cls(name, task, chances[rows, columns], targets[rows, columns], posts)

    def pairs_with(self, other: Scores) -> bool:
        """Whether both answer the same question about the same posts."""
        return (self.posts, self.task.kind) == (other.posts, other.task.kind) and np.array_equal(
            self.targets.round(3), other.targets.round(3), equal_nan=True
        )

    def log(self, run: Run) -> None:
        values = {"name": self.name, "task": self.task.model_dump(), "posts": self.posts}
        values |= {key: getattr(self, key).astype(float).round(7).tolist() for key in ("chances", "targets")}
        run.log_text(json.dumps(values), _FILE)

    @classmethod
    def logged(cls, run_id: str) -> Self | None:
        if (text := logged_text(run_id, _FILE)) is None:
            return None
        values = json.loads(text)
        arrays = (np.array(values[key], np.float32) for key in ("chances", "targets"))
        return cls(values["name"], Task(**values["task"]), next(arrays), next(arrays), values["posts"])


def logged_text(run_id: str, name: str) -> str | None:
    if name not in [each.path for each in client().list_artifacts(run_id)]:
        return None
    with tempfile.TemporaryDirectory() as scratch:
        return Path(client().download_artifacts(run_id, name, scratch)).read_text("utf-8")
