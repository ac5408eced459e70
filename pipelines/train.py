"""Trains a recipe, from its tables to a registered model."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from hatesift.core.environment import home
from hatesift.core.errors import InputError
from hatesift.core.post import MEDIA
from hatesift.core.recipe import Recipe
from hatesift.core.storage import exists, files_under, is_uri, reading
from hatesift.core.tasks import Tasks
from hatesift.fusion.folder import MEMBERS, MLFLOW, ModelFolder, check_destination
from hatesift.fusion.locate import locate, store
from hatesift.pipelines.cluster import ray_session
from hatesift.pipelines.features import prepared_on_ray
from hatesift.pipelines.progress import say
from hatesift.pipelines.recipes import Job, members_of
from hatesift.pipelines.tracking import Run, open_run
from hatesift.pipelines.training.split import TEST, TRAIN, VALIDATION, Corpus, survey

# A local or an s3:// folder for the model.
Out = str | Path | None


@dataclass
class Trained:
    folder: ModelFolder
    uri: str
    run: Run
    place: str


def check_out(out: Out) -> None:
    if not is_uri(place := str(out)):
        check_destination(Path(out) if out else None)
        return
    with reading(place):
        held = files_under(place)
    if exists(place) or (held and MLFLOW not in held):
        raise InputError(f"{out} exists and is not a model folder. Give a new or empty folder.")


def train(job: Job, out: Out = None) -> Trained:
    check_out(out)
    with corpus_on_ray(job) as (recipe, corpus):
        return _train_vote(job, recipe, corpus, out) if recipe.vote else train_on(recipe, corpus, out)


def _train_vote(job: Job, recipe: Recipe, corpus: Corpus, out: Out) -> Trained:
    """Each member is a run and a registered model of its own."""
    from hatesift.pipelines.training.fit import WIDTHS

    with tempfile.TemporaryDirectory(prefix="hatesift-vote-") as scratch:
        members = [
            train(replace(job, recipe=member), Path(scratch, MEMBERS, str(index))).folder.recipe
            for index, member in enumerate(members_of(job.recipe))
        ]
        # As for any model, no verdict may claim an encoder that the data never fed.
        unfed = [name for name in ("text", *MEDIA) if not any(getattr(member, name) for member in members)]
        recipe = recipe.model_copy(update=dict.fromkeys(unfed))
        Path(scratch, WIDTHS).write_text("{}")
        with open_run(recipe.name, "train").running() as run:
            log_inputs(run, recipe, corpus)
            return publish(recipe, corpus, Path(scratch), run, out)


def train_on(recipe: Recipe, corpus: Corpus, out: Out = None) -> Trained:
    from hatesift.pipelines.training.distributed import fitted_on_ray

    with open_run(recipe.name, "train").running() as run:
        log_inputs(run, recipe, corpus)
        with fitted_on_ray(recipe, corpus, run) as weights:
            return publish(recipe, corpus, weights, run, out)


@contextmanager
def corpus_on_ray(job: Job) -> Iterator[tuple[Recipe, Corpus]]:
    """The prepared and split data, and the recipe with its tasks settled. Ray runs inside the block."""
    with prepared_on_ray(job.recipe, job.sets_folder) as prepared:
        corpus = survey(job.recipe, prepared)
        recipe = job.recipe.model_copy(update={"tasks": corpus.tasks}, deep=True)
        tasks = Tasks(corpus.tasks)
        if recipe.train.teacher and (taught := locate(recipe.train.teacher.model).tasks.keys) != tasks.keys:
            raise InputError(f"The teacher scores {', '.join(taught)}, and this recipe {', '.join(tasks.keys)}.")
        if not tasks.can_decide:
            say(
                f"Warning: no label of '{tasks.deciding}' is known to be harmless, so every decision will be `review`. "
                f"Name the harmless ones: tasks.{tasks.deciding}.harmless=[LABEL]"
            )
        counts = [corpus.count(side) for side in (TRAIN, VALIDATION, TEST)]
        say("Posts: {:,} to train, {:,} to validate, {:,} to test.".format(*counts))
        with ray_session():
            yield recipe, corpus


def log_inputs(run: Run, recipe: Recipe, corpus: Corpus) -> None:
    run.log_recipe(recipe)
    sides = {"train": TRAIN, "validation": VALIDATION, "test": TEST}
    run.log_params(
        {"data.fingerprint": corpus.fingerprint}
        | {f"data.{name}_posts": corpus.count(side) for name, side in sides.items()}
    )


def publish(recipe: Recipe, corpus: Corpus, weights: Path, run: Run, out: Out) -> Trained:
    from hatesift.pipelines.training.finish import finish

    say("Compiling and calibrating.")
    with tempfile.TemporaryDirectory(prefix="hatesift-model-") as scratch:
        folder = finish(recipe, corpus, Path(shutil.copytree(weights, scratch, dirs_exist_ok=True)), run)
        run.log_metrics({key: each for key, each in folder.manifest.metrics.items() if key != "false_alarms_by_group"})
        uri = run.register(folder)
        remote = is_uri(place := str(out).rstrip("/"))
        folder = folder.copy_to(Path(out) if out and not remote else home() / "models" / folder.label.replace("@", "-"))
        if remote:
            store(folder, place)
        return Trained(folder, uri, run, place if remote else str(folder.path))
