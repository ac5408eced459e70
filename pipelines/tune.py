"""Searches a recipe's space with Optuna. Trials run on long-lived Ray actors, so that none pays for a start-up."""

import hashlib
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import optuna
from optuna.trial import TrialState

from hatesift.core.environment import home
from hatesift.core.errors import HatesiftError, InputError
from hatesift.core.recipe import Recipe
from hatesift.core.sections.tuning import Range
from hatesift.fusion.folder import check_destination
from hatesift.pipelines.cluster import resources
from hatesift.pipelines.features import feature_settings
from hatesift.pipelines.progress import say
from hatesift.pipelines.recipes import Job, set_key, validate
from hatesift.pipelines.tracking import Run, open_run
from hatesift.pipelines.train import Trained, corpus_on_ray, log_inputs, publish
from hatesift.pipelines.training.examples import Examples
from hatesift.pipelines.training.split import Corpus

_DONE = (TrialState.COMPLETE, TrialState.PRUNED)


@dataclass
class Studied:
    """The best trial's recipe and weights."""

    recipe: Recipe
    weights: Path
    run: Run


def tune(job: Job, out: Path | None = None) -> Trained:
    check_destination(out)
    check_space(job.recipe)
    with corpus_on_ray(job) as (recipe, corpus):
        best = search(recipe, corpus)
        return publish(best.recipe, corpus, best.weights, best.run, out)


def varied(recipe: Recipe, params: dict[str, Any]) -> Recipe:
    values = recipe.model_dump()
    for key, value in params.items():
        set_key(values, key, value)
    return validate(Recipe, values, "tune.space")


def check_space(recipe: Recipe) -> None:
    """Tries the ends of each range, so that a mistake shows before any work starts."""
    if not recipe.tune.space:
        raise InputError("tune.space is empty: name a recipe key to search.")
    for key, choices in recipe.tune.space.items():
        values = [choices.low, choices.high] if isinstance(choices, Range) else choices
        if not values or (
            isinstance(choices, Range) and (choices.low > choices.high or (choices.log and choices.low <= 0))
        ):
            raise InputError(f"tune.space: '{key}' needs choices, or a range from low to high (above 0 with `log`).")
        for value in values:
            changed = varied(recipe, {key: value})
            if feature_settings(changed) != feature_settings(recipe) or _split_of(changed) != _split_of(recipe):
                raise InputError(f"tune.space: '{key}' changes the features or the split, which all trials share.")


def _split_of(recipe: Recipe) -> object:
    return recipe.data, recipe.train.validation_share, recipe.train.test_share


def search(recipe: Recipe, corpus: Corpus) -> Studied:
    """Runs the trials that the study still lacks. The same recipe and data always find the same study."""
    import ray

    identity = recipe.model_dump_json(exclude={"tune": {"trials", "parallel"}}) + corpus.fingerprint
    name = f"{recipe.name}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
    study = _open_study(name, recipe.train.seed)
    if "run" not in study.user_attrs:
        parent = open_run(f"{recipe.name} study", "study")
        log_inputs(parent, recipe, corpus)
        study.set_user_attr("run", [parent.uri, parent.id])
    parent = Run(*study.user_attrs["run"])

    cpus, gpus = resources()
    lacking = max(0, recipe.tune.trials - len(study.get_trials(states=_DONE)))
    parallel = min(lacking, recipe.tune.parallel or gpus or cpus, cpus)
    actor = ray.remote(num_cpus=1, num_gpus=min(1, gpus / max(1, parallel)))(_Runner)
    threads = max(1, cpus // max(1, parallel)) if len(ray.nodes()) == 1 else 1
    runners = [actor.remote(recipe, corpus, threads) for _ in range(parallel)]
    objective = _Objective(recipe, parent, runners, home() / "studies" / name)
    try:
        with parent.running():
            if lacking:
                study.optimize(objective, n_trials=lacking, n_jobs=parallel)
            best = study.best_trial
            parent.set_tag("best_trial", f"{best.number}: {best.params}")
    finally:
        for runner in runners:
            ray.kill(runner)
    weights = objective.keep_only(best.number)
    say(f"Best of {len(study.get_trials(states=_DONE))} trials: number {best.number}, with {best.params}")
    return Studied(varied(recipe, best.params), weights, parent)


def _open_study(name: str, seed: int) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    home().mkdir(parents=True, exist_ok=True)
    study = optuna.create_study(
        study_name=name,
        storage=os.environ.get("HATESIFT_OPTUNA_URI") or f"sqlite:///{home() / 'optuna.db'}",
        direction="maximize",
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=2),
        load_if_exists=True,
    )
    # With the same seed, a resumed study would draw its first trials again.
    study.sampler = optuna.samplers.TPESampler(seed=seed + len(study.trials), n_startup_trials=5)
    for interrupted in study.get_trials(states=[TrialState.RUNNING]):
        study.tell(interrupted.number, state=TrialState.FAIL)
    return study


class _Objective:
    def __init__(self, recipe: Recipe, parent: Run, runners: list[Any], folder: Path) -> None:
        self._recipe, self._parent, self._folder = recipe, parent, folder
        self._idle: SimpleQueue[Any] = SimpleQueue()
        for runner in runners:
            self._idle.put(runner)

    def __call__(self, trial: optuna.Trial) -> float:
        params = {key: _suggest(trial, key, choices) for key, choices in self._recipe.tune.space.items()}
        recipe = varied(self._recipe, params)
        runner = self._idle.get()
        try:
            with open_run(f"{recipe.name} trial {trial.number}", "trial", self._parent).running() as run:
                run.log_recipe(recipe)
                score = self._run(trial, recipe, runner, run)
        finally:
            self._idle.put(runner)
        say(f"Trial {trial.number}: {'pruned' if score is None else f'score {score:.4f}'}")
        if score is None:
            raise optuna.TrialPruned
        return score

    def _run(self, trial: optuna.Trial, recipe: Recipe, runner: Any, run: Run) -> float | None:
        _call(runner.start, recipe)
        best = -float("inf")
        while figures := _call(runner.epoch):
            run.log_epoch(figures)
            best = max(best, figures["score"])
            trial.report(best, int(figures["epoch"]))
            if trial.should_prune():
                run.set_tag("pruned", "true")
                return None
        run.log_metrics({"best_score": best})
        if all(best >= earlier.values[0] for earlier in trial.study.get_trials(states=[TrialState.COMPLETE])):
            (target := self._folder / str(trial.number)).mkdir(parents=True, exist_ok=True)
            for name, content in _call(runner.weights).items():
                (target / name).write_bytes(content)
        return best

    def keep_only(self, number: int) -> Path:
        best = self._folder / str(number)
        if not best.is_dir():
            raise HatesiftError(f"The best trial's weights are no longer in {best}. Rename the recipe to start afresh.")
        for other in set(self._folder.iterdir()) - {best}:
            shutil.rmtree(other)
        return best


def _call(method: Any, *arguments: Any) -> Any:
    import ray

    try:
        return ray.get(method.remote(*arguments))
    except HatesiftError as error:
        raise getattr(error, "cause", error) from None


def _suggest(trial: optuna.Trial, key: str, choices: Range | list[Any]) -> Any:
    if not isinstance(choices, Range):
        return trial.suggest_categorical(key, choices)
    if isinstance(choices.low, int) and isinstance(choices.high, int):
        return trial.suggest_int(key, choices.low, choices.high, log=choices.log)
    return trial.suggest_float(key, choices.low, choices.high, log=choices.log)


class _Runner:
    """Runs one trial after another, an epoch at a time, and keeps the examples in memory between them."""

    def __init__(self, recipe: Recipe, corpus: Corpus, threads: int) -> None:
        import torch

        torch.set_num_threads(threads)
        self._examples = Examples(recipe, corpus)
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

    def start(self, recipe: Recipe) -> None:
        from hatesift.pipelines.training.trainers import trainer_for

        self._trainer = trainer_for(recipe, self._examples, self._device)
        self._epochs = self._trainer.epochs()

    def epoch(self) -> dict[str, float] | None:
        return next(self._epochs, None)

    def weights(self) -> dict[str, bytes]:
        with tempfile.TemporaryDirectory() as folder:
            self._trainer.save_best(Path(folder))
            return {path.name: path.read_bytes() for path in Path(folder).iterdir()}
