"""Searches a recipe's space with Optuna, for quality alone or against latency, and registers the winner."""

import hashlib
import os
from dataclasses import dataclass

import optuna
from optuna.trial import FrozenTrial, TrialState

from hatesift.core.environment import home
from hatesift.core.errors import HatesiftError, InputError
from hatesift.core.recipe import Recipe
from hatesift.core.storage import files_under, local_copy
from hatesift.fusion.folder import ModelFolder
from hatesift.pipelines.evaluation.evaluate import log_report
from hatesift.pipelines.evaluation.held_out import held_out_scores, judge_held_out
from hatesift.pipelines.progress import say
from hatesift.pipelines.recipes import Job
from hatesift.pipelines.shards import storage
from hatesift.pipelines.tracking import Run
from hatesift.pipelines.train import Out, Trained, check_out, corpus_on_ray, publish
from hatesift.pipelines.training.split import TEST, Corpus
from hatesift.pipelines.tuning.record import Record, outcome
from hatesift.pipelines.tuning.space import Space
from hatesift.pipelines.tuning.trials import Trials, finished
from hatesift.pipelines.variants import Variants


@dataclass
class Studied:
    """The winning trial's recipe, data and weights."""

    recipe: Recipe
    corpus: Corpus
    weights: str
    run: Run

    def log_report(self, folder: ModelFolder) -> None:
        """Puts the scores and the report of a model of the winning recipe on the study's run."""
        held_out_scores(self.run, folder, self.recipe, self.corpus, "validation")
        judged = judge_held_out(folder, self.recipe, self.corpus, "test" if self.corpus.count(TEST) else "validation")
        log_report(self.run, folder, judged)


def tune(job: Job, out: Out = None) -> Trained:
    check_out(out)
    Space(job.recipe).check()
    with corpus_on_ray(job) as (recipe, corpus):
        best = search(recipe, corpus, job.sets_folder)
    with best.run.running(), local_copy(best.weights) as weights:
        trained = publish(best.recipe, best.corpus, weights, best.run, out)
        best.log_report(trained.folder)
    return trained


def search(recipe: Recipe, corpus: Corpus, sets_folder: str | None = None) -> Studied:
    """Runs the trials that the study still lacks. The same recipe and data always find the same study."""
    space, variants = Space(recipe), Variants(recipe, corpus, sets_folder)
    identity = f"{recipe.model_dump_json(exclude={'tune'})} {space.choices} {recipe.tune.timed} {corpus.fingerprint}"
    name = f"{recipe.name}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
    study, folder = _open_study(name, recipe), storage("studies", name)
    record = Record(study, recipe, corpus)
    with record.run.running():
        Trials(study, recipe, variants, record, folder, sets_folder).run()
        # Of those that score the same, the fastest comes first, and then the earliest.
        front = sorted(study.best_trials, key=lambda trial: (-trial.values[0], trial.values[1:]))
        if not front:
            causes = [trial.user_attrs["error"] for trial in study.trials if "error" in trial.user_attrs]
            raise InputError(f"Every trial failed. The last: {causes[-1]}")
        if recipe.tune.timed:
            say("\n  ".join(["The Pareto front:", *(_line(trial, space) for trial in front)]))
        budget = recipe.tune.max_latency_ms
        winner = next((trial for trial in front if budget is None or trial.values[1] <= budget), None)
        record.conclude(winner)
        if winner is None:
            raise InputError(
                f"No trial judges a post in {budget:g} ms: the fastest takes {front[-1].values[1]:.3g}. "
                "Raise tune.max_latency_ms, or run more trials. Those that have run are kept."
            )
        if not files_under(weights := f"{folder}/{winner.number}"):
            raise HatesiftError(
                f"The best trial's weights are no longer in {weights}. Rename the recipe to start anew."
            )
        say(f"Best of {len(finished(study))} trials: {_line(winner, space)}")
        return Studied(*variants.settled(space.recipe(winner.params)), weights, record.run)


def _line(trial: FrozenTrial, space: Space) -> str:
    return f"#{trial.number} {outcome(trial.values)} {space.describe(trial.params)}"


def _open_study(name: str, recipe: Recipe) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    home().mkdir(parents=True, exist_ok=True)
    study = optuna.create_study(
        study_name=name,
        storage=os.environ.get("HATESIFT_OPTUNA_URI") or f"sqlite:///{home() / 'optuna.db'}",
        directions=["maximize", "minimize"] if recipe.tune.timed else ["maximize"],
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=2),
        load_if_exists=True,
    )
    # With the same seed, a resumed study would draw its first trials again.
    study.sampler = optuna.samplers.TPESampler(seed=recipe.train.seed + len(study.trials), n_startup_trials=5)
    for interrupted in study.get_trials(states=[TrialState.RUNNING]):
        study.tell(interrupted.number, state=TrialState.FAIL)
    return study
