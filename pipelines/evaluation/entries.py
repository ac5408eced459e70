"""Finds the runs and models that a comparison names, with what was logged of each."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from hatesift.core.errors import InputError, unknown
from hatesift.core.recipe import Recipe
from hatesift.fusion.folder import MANIFEST
from hatesift.fusion.locate import STARTER, fixed_name, locate
from hatesift.pipelines.evaluation.scores import Scores, logged_text, posts_of
from hatesift.pipelines.tracking import client, experiment_name, settings_of

_KIND, _SHORTEST_ID = "hatesift.kind", 6


@dataclass
class Entry:
    """One row of a comparison. Its figures come from `scores` where it has them."""

    name: str
    # A trial has no model.
    model: str | None = None
    settings: dict[str, str] = field(default_factory=dict)
    # What it was measured on: for the reader, and as a key that is equal for the same posts and task.
    data: str = ""
    measured_on: str = ""
    figures: dict[str, Any] = field(default_factory=dict)
    scores: Scores | None = None
    ms: float | None = None


def data_name(recipe: Recipe) -> str:
    return ", ".join(source.set or Path(str(source.path)).name for source in recipe.data)


def model_entry(model: str, split: str) -> Entry:
    folder = locate(model)
    recipe, task = folder.recipe, folder.tasks.deciding
    settings = settings_of(recipe)
    return Entry(
        model,
        fixed_name(model),
        {key: str(value) for key, value in settings.items()},
        f"{data_name(recipe)} ({split}), {task}",
        f"{posts_of(folder.manifest.data_fingerprint, recipe, split)} {task}",
        folder.manifest.metrics.get(split, {}).get(task, {}),
    )


class Finder:
    """`split` is the side whose stored figures are wanted. `most` bounds the latest runs, and a study's trials."""

    def __init__(self, split: str, most: int) -> None:
        self._split, self._most = split, most

    def entries(self, names: list[str], *, models_only: bool) -> list[Entry]:
        found = [self._find(name) for name in names] or self._latest()
        if len(found) == 1 and not models_only and not isinstance(found[0], str) and _kind(found[0]) == "study":
            trials = self._search(f"tags.mlflow.parentRunId = '{found[0].info.run_id}'")
            trials = [run for run in trials if "best_score" in run.data.metrics]
            trials.sort(key=lambda run: (not run.info.run_name.startswith("★"), -run.data.metrics["best_score"]))
            found = trials[: self._most] or found
        entries = [model_entry(each, self._split) if isinstance(each, str) else self._entry(each) for each in found]
        shared = [entry.name for entry in entries]
        for entry, each in zip(entries, found, strict=True):
            if shared.count(entry.name) > 1 and not isinstance(each, str):
                entry.name += f" ({each.info.run_id[:8]})"
            if models_only and entry.model is None:
                raise InputError(f"'{entry.name}' has no model to measure. Of a study's trials, only the winner has.")
        return entries

    def _search(self, wanted: str) -> list[Any]:
        """Newest first."""
        experiment = client().get_experiment_by_name(experiment_name())
        return list(client().search_runs([experiment.experiment_id], wanted)) if experiment else []

    @cached_property
    def _runs(self) -> list[Any]:
        """Names are matched here, so that none has to be put into a query."""
        runs = self._search(f"tags.`{_KIND}` != 'comparison'")
        return [run for run in runs if run.info.status == "FINISHED" or _kind(run) == "study"]

    def _latest(self) -> list[Any]:
        made = (run for run in self._runs if _kind(run) in ("train", "study") and _model_of(run))
        if not (latest := list(islice(made, self._most))):
            raise InputError("There are no runs to compare yet. Train a model, or name some: hatesift compare A B")
        return latest[::-1]

    def _find(self, name: str) -> Any:
        """A model's name, or a run."""
        import mlflow

        if name == STARTER or name.startswith("models:") or (Path(name).expanduser() / MANIFEST).is_file():
            return name
        if len(name) == 32 and name.isalnum():
            with suppress(mlflow.MlflowException):
                return client().get_run(name)
        for run in self._runs:
            own = run.info.run_name
            if name in (own, run.data.tags.get("hatesift.study"), own.partition(":")[0]) or (
                len(name) >= _SHORTEST_ID and run.info.run_id.startswith(name)
            ):
                return run
        known = {run.info.run_name.partition(":")[0] for run in self._runs if _kind(run) != "trial"}
        raise InputError(
            f"{unknown('run or model', name, [STARTER, *known])} Or give a run's id, a folder or models:/NAME/1."
        )

    def _entry(self, run: Any) -> Entry:
        name, run_id, params = run.info.run_name, run.info.run_id, run.data.params
        if _kind(run) == "evaluation":
            return _evaluation_entry(run)
        scores = Scores.logged(run_id) if self._split == "validation" else None
        if model := _model_of(run):
            entry = model_entry(model, self._split)
        elif scores:
            entry = Entry(name, None, params, f"the study's validation posts, {scores.name}")
            entry.measured_on = f"{scores.posts} {scores.name}"
        else:
            raise InputError(f"The run '{name}' has no {self._split} figures to compare.")
        entry.name, entry.scores, entry.ms = name, scores, run.data.metrics.get("latency_ms")
        return entry


def _kind(run: Any) -> str | None:
    return run.data.tags.get(_KIND)


def _model_of(run: Any) -> str | None:
    versions = client().search_model_versions(f"run_id = '{run.info.run_id}'")
    newest = max(versions, key=lambda each: int(each.version), default=None)
    return newest and f"models:/{newest.name}/{newest.version}"


def _evaluation_entry(run: Any) -> Entry:
    if not (tasks := (metrics := json.loads(logged_text(run.info.run_id, "metrics.json") or "{}")).get("tasks")):
        raise InputError(f"The run '{run.info.run_name}' has no figures to compare.")
    task, figures = next(iter(tasks.items()))
    entry = Entry(run.info.run_name)
    with suppress(InputError):  # Its folder may be gone, or hold another model by now.
        if locate(model := run.data.params["model"]).label == metrics["model"]:
            entry = model_entry(model, "validation")
    entry.name, entry.figures, entry.data = (
        run.info.run_name,
        figures,
        f"{metrics['data']} ({metrics['split']}), {task}",
    )
    entry.measured_on = f"{entry.data} {figures['posts']}"
    return entry
