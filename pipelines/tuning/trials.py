"""Runs a study's trials. One thread asks, prepares, times and tells; the others each follow one trial's training."""

from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cached_property

import optuna
from optuna.trial import FrozenTrial, TrialState

from hatesift.core.errors import HatesiftError
from hatesift.core.recipe import Recipe
from hatesift.core.storage import files_under, local_copy, remove_folder, replacing
from hatesift.pipelines.evaluation.speed import Stopwatch, stopwatch_for
from hatesift.pipelines.progress import say
from hatesift.pipelines.training.split import Corpus
from hatesift.pipelines.tuning.latency import latency_ms, shape_of
from hatesift.pipelines.tuning.record import Record, TrialRun
from hatesift.pipelines.tuning.runners import Lost, Remote, Validated, runners_for
from hatesift.pipelines.tuning.space import Space
from hatesift.pipelines.variants import Variants


@dataclass
class _Running:
    trial: optuna.Trial
    run: TrialRun
    recipe: Recipe
    corpus: Corpus
    runner: Remote


def finished(study: optuna.Study) -> list[FrozenTrial]:
    """Those that failed or were interrupted do not count, since the cause may have passed."""
    trials = study.get_trials(deepcopy=False, states=(TrialState.COMPLETE, TrialState.PRUNED))
    return [trial for trial in trials if "error" not in trial.user_attrs]


class Trials:
    """Keeps in `folder`, by number, the weights of each trial that no other has beaten."""

    def __init__(
        self, study: optuna.Study, recipe: Recipe, variants: Variants, record: Record, folder: str, sets: str | None
    ) -> None:
        self._study, self._recipe, self._variants, self._record = study, recipe, variants, record
        self._space, self._folder, self._sets_folder = Space(recipe), folder, sets
        self._tried = [trial.params for trial in finished(study)]
        self._latencies = {
            trial.user_attrs["shape"]: trial.values[1] for trial in finished(study) if "shape" in trial.user_attrs
        }
        self._running: dict[Future[Validated | None], _Running] = {}
        self._runners: list[Remote] = []

    def run(self) -> None:
        """Runs as many as the study lacks."""
        lacking = int(min(self._recipe.tune.trials, self._space.size)) - len(self._tried)
        if lacking <= 0:
            return
        self._runners = runners_for(self._recipe, lacking)
        with ThreadPoolExecutor(len(self._runners)) as pool:
            try:
                for _ in range(lacking):
                    while len(self._running) == len(self._runners):
                        self._end_one()
                    self._begin(self._ask(), pool)
                while self._running:
                    # A runner whose node has gone may be waiting for the place of one that has no more to do.
                    for runner in self._idle():
                        runner.close()
                    self._end_one()
            finally:
                self._free_cores()

    def _idle(self) -> list[Remote]:
        busy = [each.runner for each in self._running.values()]
        return [runner for runner in self._runners if runner not in busy]

    def _free_cores(self) -> None:
        for runner in self._runners:
            runner.close()

    def _ask(self) -> optuna.Trial:
        distributions = self._space.distributions
        trial = self._study.ask(distributions)
        if (params := trial.params) in self._tried:
            # Among choices, TPE keeps going back to its favourite. The same trial would only give the same score.
            self._study.tell(trial, state=TrialState.FAIL)
            chance, frozen = optuna.samplers.RandomSampler(trial.number), self._study.trials[trial.number]
            while params in self._tried:
                params = {
                    key: chance.sample_independent(self._study, frozen, key, each)
                    for key, each in distributions.items()
                }
            self._study.enqueue_trial(params)
            trial = self._study.ask(distributions)
        self._tried.append(trial.params)
        return trial

    def _begin(self, trial: optuna.Trial, pool: ThreadPoolExecutor) -> None:
        run = self._record.open_trial(trial)
        try:
            recipe = self._space.recipe(trial.params)
            if not self._variants.is_prepared(recipe):
                # Ray Data would wait for ever on the cores and GPUs that the runners hold.
                wait(self._running)
                self._free_cores()
            recipe, corpus = self._variants.settled(recipe)
        except Exception as error:
            self._fail(trial, run, error)
            return
        run.log_recipe(recipe)
        running = _Running(trial, run, recipe, corpus, self._idle()[0])
        self._running[pool.submit(self._train_with_retry, running)] = running

    def _train_with_retry(self, running: _Running) -> Validated | None:
        try:
            return self._train(running)
        except Lost:
            return self._train(running)

    def _train(self, running: _Running) -> Validated | None:
        """None if the trial is pruned."""
        trial, runner, timed = running.trial, running.runner, self._recipe.tune.timed
        runner.start(running.recipe, running.corpus)
        while figures := runner.epoch():
            running.run.log_epoch(figures)
            # A trial that scores poorly may still be the fastest, so only a study of quality alone prunes.
            if not timed and figures["epoch"] < running.recipe.train.epochs and running.recipe.neural:
                trial.report(figures["score"], int(figures["epoch"]))
                if trial.should_prune():
                    return None
        validated = runner.validated()
        earlier = self._study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        if timed or all(validated.score >= each.values[0] for each in earlier):
            for name, content in runner.weights().items():
                with replacing(f"{self._folder}/{trial.number}/{name}") as file:
                    file.write(content)
        return validated

    def _end_one(self) -> None:
        future = wait(self._running, return_when=FIRST_COMPLETED).done.pop()
        running = self._running.pop(future)
        trial, run = running.trial, running.run
        try:
            validated = future.result()
            latency = self._latency(running) if validated and self._recipe.tune.timed else None
        except Exception as error:
            self._fail(trial, run, error)
            return
        if validated is None:
            self._study.tell(trial, state=TrialState.PRUNED)
            say(run.pruned())
            return
        self._study.tell(trial, validated.score if latency is None else [validated.score, latency])
        say(run.scored(validated, latency))
        kept = {each.number for each in self._study.best_trials} | {e.trial.number for e in self._running.values()}
        for number in {name.partition("/")[0] for name in files_under(self._folder)} - set(map(str, kept)):
            remove_folder(f"{self._folder}/{number}")

    def _latency(self, running: _Running) -> float:
        if (shape := shape_of(running.recipe)) not in self._latencies:
            wait(self._running)  # Nothing may train while a model is timed.
            with local_copy(f"{self._folder}/{running.trial.number}") as weights:
                self._latencies[shape] = latency_ms(self._stopwatch, running.recipe, running.corpus, weights)
        running.trial.set_user_attr("shape", shape)
        return self._latencies[shape]

    @cached_property
    def _stopwatch(self) -> Stopwatch:
        return stopwatch_for(self._recipe, self._sets_folder)

    def _fail(self, trial: optuna.Trial, run: TrialRun, error: Exception) -> None:
        # Our own messages never quote a post. A library's might, so only the terminal gets that.
        ours = isinstance(error, HatesiftError)
        trial.set_user_attr("error", cause := str(error) if ours else type(error).__name__)
        # TPE forgets a trial that failed, and steers away from one that was pruned.
        self._study.tell(trial, state=TrialState.PRUNED)
        say(f"{run.failed(cause)}: {cause}" + ("" if ours else f": {error}"))
