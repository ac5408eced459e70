"""A study as a colleague finds it in MLflow: runs named for what varied, a summary, and Optuna's plots."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from hatesift.core.recipe import Recipe
from hatesift.core.tasks import Tasks
from hatesift.pipelines.card import markdown_table
from hatesift.pipelines.evaluation.metrics import all_metrics
from hatesift.pipelines.evaluation.scores import Scores, posts_of
from hatesift.pipelines.evaluation.speed import milliseconds
from hatesift.pipelines.tracking import Run, announce, client, open_run, run_link
from hatesift.pipelines.train import log_inputs
from hatesift.pipelines.training.split import Corpus
from hatesift.pipelines.tuning.runners import Validated
from hatesift.pipelines.tuning.space import Space, shown

_LISTED, _NAME_CHARS = 5, 200


@dataclass(frozen=True)
class _StudyRun(Run):
    space: Space

    def log_params(self, params: Mapping[str, Any]) -> None:
        """The recipe's own value for a searched key would be taken for the winner's."""
        searched = tuple(f"{key}." for key in self.space.choices)
        super().log_params({key: value for key, value in params.items() if not f"{key}.".startswith(searched)})


@dataclass(frozen=True)
class TrialRun(Run):
    """Each way to end returns the run's new name, whose start is all that MLflow's narrow column shows."""

    number: int
    varied: str
    tasks: Tasks
    posts: str

    def scored(self, validated: Validated, latency_ms: float | None) -> str:
        figures = all_metrics(self.tasks, validated.chances, validated.targets)
        self.log_metrics({"best_score": validated.score, "latency_ms": latency_ms, "validation": figures})
        Scores.of(self.tasks, validated.chances, validated.targets, self.posts).log(self)
        return self._end(outcome([validated.score, *filter(None, [latency_ms])]), "FINISHED")

    def pruned(self) -> str:
        self.set_tag("pruned", "true")
        return self._end("pruned", "FINISHED")

    def failed(self, cause: str) -> str:
        self.set_tag("mlflow.note.content", f"This trial failed: {cause}"[:5000])
        return self._end("failed", "FAILED")

    def _end(self, result: str, status: str) -> str:
        name = f"#{self.number} {result} {self.varied}"[:_NAME_CHARS]
        client().update_run(self.id, name=name)
        client().set_terminated(self.id, status)
        return name


def outcome(values: list[float]) -> str:
    return " ".join([f"{values[0]:.4f}", *(f"{milliseconds(each)}ms" for each in values[1:])])


class Record:
    def __init__(self, study: optuna.Study, recipe: Recipe, corpus: Corpus) -> None:
        self._study, self._recipe, self._space = study, recipe, Space(recipe)
        self._posts = posts_of(corpus.fingerprint, recipe, "validation")
        if "run" not in study.user_attrs:
            names = [*map(self._space.short_name, self._space.choices), *["latency"] * recipe.tune.timed]
            run = open_run(f"{recipe.name} study: {', '.join(names)}"[:_NAME_CHARS], "study")
            log_inputs(_StudyRun(run.uri, run.id, self._space), recipe, corpus)
            run.log_params({f"searched.{key}": shown(each) for key, each in self._space.choices.items()})
            run.set_tag("hatesift.study", study.study_name)
            study.set_user_attr("run", [run.uri, run.id])
        else:
            announce(Run(*study.user_attrs["run"]))
        self.run = Run(*study.user_attrs["run"])

    def open_trial(self, trial: optuna.Trial) -> TrialRun:
        varied = self._space.describe(trial.params)
        run = open_run(f"#{trial.number} {varied}"[:_NAME_CHARS], "trial", self.run)
        trial.set_user_attr("run", run.id)
        return TrialRun(run.uri, run.id, trial.number, varied, Tasks(self._recipe.tasks), self._posts)

    def conclude(self, winner: FrozenTrial | None) -> None:
        """`winner` is None when no trial is within the latency budget."""
        complete = self._study.get_trials(states=[TrialState.COMPLETE])
        for trial in complete:
            name = client().get_run(trial.user_attrs["run"]).info.run_name
            won = winner is not None and trial.number == winner.number
            if won != name.startswith("★"):
                client().update_run(trial.user_attrs["run"], name=f"★ {name}" if won else name.removeprefix("★ "))
        if winner:
            self.run.set_tag("best_trial", f"{winner.number}: {self._space.changes(winner.params)}"[:5000])
            self.run.log_metrics(dict(zip(["best_score", "latency_ms"], winner.values, strict=False)))
            self.run.log_yaml(self._space.recipe(winner.params), "winner.yaml")
        self.run.set_tag("mlflow.note.content", self._summary(winner, complete, self._log_plots())[:5000])

    def _summary(self, winner: FrozenTrial | None, complete: list[FrozenTrial], plots: list[str]) -> str:
        """In Markdown, for the top of the run's page."""
        timed = self._recipe.tune.timed
        files = {"the winner's report": "report.html", "its recipe": "winner.yaml"} if winner else {}
        files |= {name.replace("-", " "): f"plots/{name}.png" for name in plots}
        links = [f"[{title}]({run_link(self.run.id, path)})" for title, path in files.items()]
        listed = sorted(self._study.best_trials if timed else complete, key=lambda trial: -trial.values[0])
        measure = "AUROC, less a hundredth of the loss" if self._recipe.train.choose_by == "auroc" else "loss, negated"
        heads = ["Trial", "Score", *["ms a post"] * timed, *self._space.choices]
        rows = []
        for trial in listed[: 4 * _LISTED if timed else _LISTED]:
            star = " ★" if winner and trial.number == winner.number else ""
            values = [f"`{shown(value)}`" for value in self._space.changes(trial.params).values()]
            figures = outcome(trial.values).removesuffix("ms").split()
            rows.append([f"[#{trial.number}]({run_link(trial.user_attrs['run'])}){star}", *figures, *values])
        table = markdown_table(heads, rows)
        title = "The Pareto front" if timed else "The best"
        return (
            f"**Open:** {' · '.join(links)}\n\n"
            f"{title} of {len(complete)} complete trials. The score is validation {measure}.\n\n{table}"
        )

    def _log_plots(self) -> list[str]:
        from matplotlib import pyplot, rc_context
        from optuna.visualization import matplotlib as plot

        score: dict[str, Any] = {"target_name": "score"}
        if self._recipe.tune.timed:
            score["target"] = lambda trial: trial.values[0]
            own = partial(plot.plot_pareto_front, targets=lambda t: t.values[::-1], target_names=["ms a post", "score"])
            plots = {"pareto-front": own}
        else:
            plots = {"learning-curves": partial(plot.plot_intermediate_values)} if self._recipe.neural else {}
        plots |= {
            "history": partial(plot.plot_optimization_history, **score),
            "score-by-key": partial(plot.plot_slice, **score),
            "importances": partial(plot.plot_param_importances, **score),
            "parallel-coordinates": partial(plot.plot_parallel_coordinate, **score),
        }
        pyplot.switch_backend("agg")
        logged = []
        for name, draw in plots.items():
            # Optuna restyles matplotlib, calls these plots experimental, and refuses some if trials are few or alike.
            with (
                rc_context(),
                warnings.catch_warnings(action="ignore"),
                suppress(ValueError, RuntimeError),
            ):
                figure = np.ravel(draw(self._study))[0].figure
                client().log_figure(self.run.id, figure, f"plots/{name}.png", save_kwargs={"bbox_inches": "tight"})
                logged.append(name)
            pyplot.close("all")
        return logged
