"""Draws an evaluation as one HTML page that needs nothing else."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, FunctionLoader
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from hatesift.core.tasks import Tasks
from hatesift.pipelines.evaluation.groups import ENOUGH_POSTS
from hatesift.pipelines.evaluation.labelled import Judged
from hatesift.pipelines.evaluation.measures import WITH_INTERVALS, calibration_bins

_WORST = 15
_INK = "#2a5d8f"


def render(metrics: dict[str, Any], plots: dict[str, str], errors: dict[str, list[dict[str, Any]]] | None) -> str:
    return page("report.html", m=metrics, plots=plots, errors=errors, names=WITH_INTERVALS, enough=ENOUGH_POSTS)


def page(template: str, **values: Any) -> str:
    loader = FunctionLoader(lambda name: files(__package__).joinpath(name).read_text("utf-8"))
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["figure"] = lambda value: f"{value:.3f}" if isinstance(value, float) else "–"
    environment.filters["share"] = lambda value: f"{value:.1%}" if isinstance(value, float) else "–"
    return environment.get_template(template).render(**values)


@contextmanager
def drawing(plots: dict[str, str], title: str, size: tuple[float, float], *, polar: bool = False) -> Iterator[Axes]:
    """Puts what is drawn into `plots`, as a data: URI."""
    # Labels are users' text, in which a dollar sign is not mathematics.
    with rc_context({"text.parse_math": False, "svg.fonttype": "none"}):
        figure = Figure(figsize=size, layout="constrained")
        axes = figure.add_subplot(polar=polar, title=title)
        if not polar:
            axes.spines[["top", "right"]].set_visible(False)
        yield axes
        figure.savefig(file := io.BytesIO(), format="svg")
    plots[title] = f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"


def worst_errors(tasks: Tasks, judged: Judged) -> dict[str, list[dict[str, Any]]]:
    harm, truth = tasks.harm(judged.chances), tasks.harm(judged.targets)
    wrong = {"Missed": (truth > 0.5) & (harm <= 0.5), "False alarms": (truth <= 0.5) & (harm > 0.5)}
    return {
        title: [
            {"where": judged.excerpts[row][0], "words": judged.excerpts[row][1], "score": float(harm[row])}
            for row in sorted(np.flatnonzero(rows), key=lambda row: -abs(harm[row] - 0.5))[:_WORST]
        ]
        for title, rows in wrong.items()
    }


def draw(tasks: Tasks, judged: Judged, metrics: dict[str, Any]) -> dict[str, str]:
    """Each plot's title, and the plot as a data: URI."""
    plots: dict[str, str] = {}

    @contextmanager
    def plot(title: str, across: str, up: str) -> Iterator[Axes]:
        with drawing(plots, title, (3.6, 3.4)) as axes:
            axes.set(xlabel=across, ylabel=up)
            yield axes

    confusion = metrics["tasks"].get(tasks.deciding, {}).get("confusion")
    if confusion and len(confusion["labels"]) <= 12:
        counts, ticks = np.array(confusion["counts"]), range(len(confusion["labels"]))
        shares = counts / counts.sum(1, keepdims=True).clip(1)
        with plot("Confusion", "predicted", "labelled") as axes:
            axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
            axes.set_xticks(ticks, confusion["labels"], rotation=30 if len(ticks) > 2 else 0)
            axes.set_yticks(ticks, confusion["labels"])
            for (row, column), count in np.ndenumerate(counts):
                axes.text(column, row, count, ha="center", va="center", color="w" if shares[row, column] > 0.5 else "k")
    if "recall_at_1pct_false_alarms" in metrics.get("harm", {}):
        truth = tasks.harm(judged.targets)
        harm, yes = tasks.harm(judged.chances)[~np.isnan(truth)], truth[~np.isnan(truth)] > 0.5
        with plot("ROC", "false-alarm rate", "recall") as axes:
            axes.plot([0, 1], [0, 1], ":", color="grey")
            axes.plot(*roc_curve(yes, harm)[:2], color=_INK)
        with plot("Precision and recall", "recall", "precision") as axes:
            precision, recall, _ = precision_recall_curve(yes, harm, drop_intermediate=True)
            axes.plot(recall, precision, color=_INK)
            axes.set_ylim(0, 1.02)
        with plot("Calibration", "score", "share that is harmful") as axes:
            axes.plot([0, 1], [0, 1], ":", color="grey")
            axes.plot(*calibration_bins(harm, yes)[1:], "o-", color=_INK)
    return plots
