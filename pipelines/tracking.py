"""Records runs and registers models in MLflow: embedded SQLite by default, any server by MLFLOW_TRACKING_URI."""

import logging
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import yaml
from filelock import FileLock

from hatesift.core.environment import home, tracking_uri
from hatesift.core.recipe import Recipe
from hatesift.fusion.folder import ModelFolder
from hatesift.pipelines.progress import say
from hatesift.pipelines.watchman import end_killed, end_silent_runs, watched


@cache
def _client(uri: str) -> Any:
    import mlflow

    for noisy in ("mlflow", "alembic"):
        logging.getLogger(noisy).setLevel(logging.WARNING)
    home().mkdir(parents=True, exist_ok=True)
    # The first client of an embedded store makes its tables, which two must not do at once.
    with FileLock(home() / "mlflow.lock"):
        return mlflow.MlflowClient(uri, uri)


def client() -> Any:
    return _client(tracking_uri())


def flatten(values: Mapping[str, Any], separator: str, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        flat |= flatten(value, separator, name + separator) if isinstance(value, Mapping) else {name: value}
    return flat


def settings_of(recipe: Recipe) -> dict[str, Any]:
    return flatten(recipe.model_dump(mode="json", exclude={"description", "tune", "limits"}), ".")


def experiment_name() -> str:
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or "hatesift"


def _key(name: str) -> str:
    """MLflow allows few characters in a key, and users name tasks as they like."""
    return "".join(character if character.isalnum() or character in "_-. /" else "_" for character in name)[:250]


@dataclass(frozen=True)
class Run:
    """A handle that can be sent to another process."""

    uri: str
    id: str

    def log_params(self, params: Mapping[str, Any]) -> None:
        from mlflow.entities import Param

        _client(self.uri).log_batch(
            self.id, params=[Param(_key(key), str(value)[:500]) for key, value in params.items()]
        )

    def log_recipe(self, recipe: Recipe) -> None:
        self.log_params(settings_of(recipe))
        self.log_yaml(recipe, "recipe.yaml")

    def log_yaml(self, recipe: Recipe, name: str) -> None:
        self.log_text(yaml.safe_dump(recipe.model_dump(mode="json"), sort_keys=False, allow_unicode=True), name)

    def log_metrics(self, metrics: Mapping[str, Any], step: int = 0) -> None:
        from mlflow.entities import Metric

        now = int(time.time() * 1000)
        numbers = {key: value for key, value in flatten(metrics, "/").items() if isinstance(value, int | float)}
        _client(self.uri).log_batch(self.id, [Metric(_key(key), value, now, step) for key, value in numbers.items()])

    def log_epoch(self, figures: Mapping[str, float]) -> None:
        self.log_metrics(figures, int(figures["epoch"]))

    def set_tag(self, key: str, value: str) -> None:
        _client(self.uri).set_tag(self.id, key, value)

    def log_text(self, text: str, name: str) -> None:
        _client(self.uri).log_text(self.id, text, name)

    @contextmanager
    def running(self) -> Iterator[Run]:
        """Leaves the run marked by how the block ended."""
        store, status = _client(self.uri), "FINISHED"
        store.update_run(self.id, "RUNNING")
        with watched(store, self.id):
            try:
                yield self
            except BaseException as error:
                status = "FAILED" if isinstance(error, Exception) else "KILLED"
                raise
            finally:
                store.set_terminated(self.id, status)
                end_killed(store, self.id)

    def register(self, folder: ModelFolder) -> str:
        """Stores the folder as a new version of the model named like its recipe, and returns that version's address."""
        import mlflow

        store, name = _client(self.uri), folder.recipe.name
        store.log_artifacts(self.id, str(folder.path), "model")
        with suppress(mlflow.MlflowException):  # It exists. Any other fault comes up again in the next call.
            store.create_registered_model(name, description=folder.recipe.description)
        source = f"{store.get_run(self.id).info.artifact_uri}/model"
        version = store.create_model_version(name, source, self.id, tags={"digest": folder.digest[:8]})
        return f"models:/{name}/{version.version}"


def open_run(name: str, kind: str, parent: Run | None = None) -> Run:
    store, experiment = client(), experiment_name()
    with FileLock(home() / "mlflow.lock"):
        if found := store.get_experiment_by_name(experiment):
            experiment_id = found.experiment_id
        else:
            # A server says where artifacts go. A bare database would put them in the working folder.
            served = tracking_uri().startswith("http")
            experiment_id = store.create_experiment(experiment, None if served else (home() / "artifacts").as_uri())
    tags = {"hatesift.kind": kind} | ({"mlflow.parentRunId": parent.id} if parent else {})
    run = Run(tracking_uri(), store.create_run(experiment_id, run_name=name, tags=tags).info.run_id)
    if not parent:
        end_silent_runs(store, experiment_id)
        announce(run)
    return run


def announce(run: Run) -> None:
    if run.uri.startswith("http"):
        say(f"MLflow: {re.sub(r'//[^/]*@', '//', run.uri).rstrip('/')}/{run_link(run.id)}")


def run_link(run_id: str, file: str | None = None) -> str:
    """To a run's page, or to one of its files, in MLflow's view for training. Its default one is for chat models."""
    page = f"#/experiments/{client().get_run(run_id).info.experiment_id}/runs/{run_id}"
    return (f"{page}/artifacts/{file}" if file else page) + "?workflowType=machine_learning"
