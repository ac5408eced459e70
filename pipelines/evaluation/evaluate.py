"""Measures a model on labelled posts, writes the figures and the report, and logs both to MLflow."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hatesift.core.environment import cores
from hatesift.core.errors import InputError
from hatesift.core.storage import exists
from hatesift.fusion.detector import Detector
from hatesift.fusion.folder import ModelFolder
from hatesift.fusion.locate import Pinned
from hatesift.pipelines.cache import CachedMediaReader
from hatesift.pipelines.data.output import write_files
from hatesift.pipelines.evaluation import report
from hatesift.pipelines.evaluation.entries import data_name
from hatesift.pipelines.evaluation.labelled import Judged, Selection, judge_labelled
from hatesift.pipelines.evaluation.measures import measure
from hatesift.pipelines.evaluation.robustness import robustness as measure_robustness
from hatesift.pipelines.tracking import Run, open_run


def evaluate(
    model: str,
    selection: Selection,
    out: str | Path,
    slices: Sequence[str] = (),
    *,
    robustness: bool = True,
    log_posts: bool = False,
    use_ray: bool | None = None,
) -> dict[str, Any]:
    check_out(out)
    pinned = Pinned.of(model)
    folder = pinned.open()
    judged = judge_labelled(pinned, selection, slices, use_ray)
    data = selection.name
    metrics = {"model": folder.label, "data": data, **measure(folder.tasks, judged)}
    if robustness and "harm" in metrics:
        with Detector(folder, cores(), CachedMediaReader(folder.recipe, cores())) as detector:
            metrics["robustness"] = measure_robustness(detector, judged)

    plots = report.draw(folder.tasks, judged, metrics)
    page = report.render(metrics, plots, report.worst_errors(folder.tasks, judged))
    write_files(out, {"metrics.json": _as_json(metrics), "report.html": page})

    with open_run(f"{folder.recipe.name} on {data}", "evaluation").running() as run:
        run.log_params({"model": pinned.name, "digest": folder.digest[:8], "data": data, "split": judged.split})
        run.log_metrics({key: metrics[key] for key in ("posts", "tasks", "harm", "robustness") if key in metrics})
        run.log_text(_as_json(metrics), "metrics.json")
        run.log_text(page if log_posts else report.render(metrics, plots, None), "report.html")
    return metrics


def check_out(out: str | Path) -> None:
    if exists(str(out)):
        raise InputError(f"{out} is a file. Give a folder for --out.")


def log_report(run: Run, folder: ModelFolder, judged: Judged) -> None:
    """For posts of the model's own data."""
    metrics = {"model": folder.label, "data": data_name(folder.recipe), **measure(folder.tasks, judged)}
    run.log_text(_as_json(metrics), "metrics.json")
    run.log_text(report.render(metrics, report.draw(folder.tasks, judged, metrics), None), "report.html")


def _as_json(metrics: dict[str, Any]) -> str:
    return json.dumps(metrics, indent=1, ensure_ascii=False) + "\n"
