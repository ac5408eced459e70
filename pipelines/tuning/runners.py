"""Trials run on long-lived Ray actors, so that none pays for a start-up or for reading its examples."""

import math
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hatesift.core.errors import HatesiftError
from hatesift.core.recipe import Recipe
from hatesift.core.tasks import Tasks
from hatesift.encoders import runtime
from hatesift.fusion.calibration import fit_calibration
from hatesift.pipelines.cluster import capacity
from hatesift.pipelines.evaluation.metrics import mean_auroc
from hatesift.pipelines.training.examples import Example, Examples, buffers
from hatesift.pipelines.training.fit import score
from hatesift.pipelines.training.losses import task_loss
from hatesift.pipelines.training.sizing import worker_size
from hatesift.pipelines.training.split import VALIDATION, Corpus
from hatesift.pipelines.training.trainers import trainer_for


class Lost(HatesiftError):
    """A runner's process has gone."""


@dataclass
class Validated:
    """A trial on every validation post, by the tasks, weights and `choose_by` of the study's own recipe."""

    score: float
    chances: np.ndarray
    targets: np.ndarray


class Runner:
    """Runs one trial after another, an epoch at a time."""

    def __init__(self, studied: Recipe, threads: int) -> None:
        torch.set_num_threads(threads)
        self._tasks, self._settings = Tasks(studied.tasks), studied.train
        self._device = torch.device(runtime.device())
        self._loaded: object = None
        self._trainer: Any = None

    def start(self, recipe: Recipe, corpus: Corpus) -> None:
        keys = Tasks(recipe.tasks).keys
        if (wanted := (corpus.shards, recipe.data, keys)) != self._loaded:
            self._loaded, self._examples = wanted, Examples(recipe, corpus)
        self._columns = [keys.index(key) for key in self._tasks.keys]
        self._trainer = self._epochs = None  # Frees the last trial's weights first.
        self._trainer, self._classical = trainer_for(recipe, self._examples, self._device), bool(recipe.classical)
        self._epochs, self._own_best = self._trainer.epochs(), -math.inf

    def epoch(self) -> dict[str, float] | None:
        """The next epoch's figures. Its `score` is that of the epoch which the trainer would keep if it stopped now."""
        if self._epochs is None or (figures := next(self._epochs, None)) is None:
            return None
        if figures["score"] > self._own_best:
            self._own_best, self._validated = figures["score"], self._validate()
        elif self._own_best == -math.inf:
            raise HatesiftError("Training diverged: the validation loss is not a number.")
        return {**figures, "score": self._validated.score}

    def _validate(self) -> Validated:
        # The trainer's own score will not do: it leaves out posts that hold nothing which this trial reads, and it
        # follows this trial's task weights and `choose_by`.
        judged, values, labels = [], [], []
        for held in buffers(self._examples.stream(VALIDATION)):
            some, logits = self._logits(held)
            judged += some
            values.append(logits[:, self._columns])
            labels += [example.target[self._columns] for example in held]
        tasks, logits, targets = self._tasks, np.concatenate(values), np.array(labels)
        own = fit_calibration(tasks, logits, targets[judged]).probabilities(tasks, logits, [1] * len(logits))
        chances = np.tile(own.mean(0), (len(targets), 1))
        chances[judged] = own
        loss = task_loss(tasks, torch.from_numpy(tasks.logits(chances)), torch.from_numpy(targets)).item() / len(labels)
        found = self._settings.score(mean_auroc(tasks, chances, targets), loss)
        return Validated(found, chances, targets)

    def _logits(self, examples: list[Example]) -> tuple[list[bool], np.ndarray]:
        """Whether each example holds something to judge, and the logits of those that do."""
        if self._classical:
            found = self._trainer.classifier.logits([example.reading for example in examples])
            return [bool(windows) for windows in found.windows], found.values
        judged, logits = score(self._trainer.network, examples)
        ids = set(map(id, judged))
        return [id(example) in ids for example in examples], logits

    def validated(self) -> Validated:
        return self._validated

    def weights(self) -> dict[str, bytes]:
        with tempfile.TemporaryDirectory() as folder:
            self._trainer.save_best(Path(folder))
            return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


class Remote:
    """A runner on Ray, with so many CPUs and GPUs. It starts when first called, and again after `close` or a crash."""

    def __init__(self, studied: Recipe, size: tuple[int, float]) -> None:
        self._studied, self._size = studied, size
        self._actor: Any = None

    def start(self, recipe: Recipe, corpus: Corpus) -> None:
        import ray

        if self._actor is None:
            threads, gpus = self._size
            self._actor = ray.remote(num_cpus=threads, num_gpus=gpus)(Runner).remote(self._studied, threads)
        self._call("start", recipe, corpus)

    def epoch(self) -> dict[str, float] | None:
        return self._call("epoch")

    def validated(self) -> Validated:
        return self._call("validated")

    def weights(self) -> dict[str, bytes]:
        return self._call("weights")

    def _call(self, method: str, *arguments: Any) -> Any:
        import ray

        try:
            return ray.get(getattr(self._actor, method).remote(*arguments))
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError:
            self.close()
            raise Lost("The trial's process ended, perhaps for lack of memory.") from None

    def close(self) -> None:
        import ray

        actor, self._actor = self._actor, None
        if actor is not None:
            ray.kill(actor)


def runners_for(studied: Recipe, trials: int) -> list[Remote]:
    nodes = capacity()
    cpus = nodes.where(gpus=True).cpus if nodes.gpus and not studied.classical else nodes.cpus
    usual = cpus if studied.classical else nodes.gpus or cpus
    parallel = max(1, min(trials, studied.tune.parallel or usual, cpus))
    size = worker_size(studied, parallel, trials=True)
    return [Remote(studied, size) for _ in range(parallel)]
