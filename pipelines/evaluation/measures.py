"""All that an evaluation reports, as plain values."""

from collections import defaultdict
from typing import Any

import numpy as np

from hatesift.core.tasks import Task, Tasks
from hatesift.pipelines.evaluation.groups import false_alarms
from hatesift.pipelines.evaluation.labelled import Judged
from hatesift.pipelines.evaluation.metrics import answers, task_metrics

WITH_INTERVALS = ("accuracy", "precision", "recall", "macro_f1", "auroc")
_RESAMPLES = 1000
# Resampling stops at this many rows in all. By then the intervals are narrow.
_RESAMPLED_ROWS = 20_000_000
_MOST_SLICES = 60
_BINS = 10


def measure(tasks: Tasks, judged: Judged) -> dict[str, Any]:
    found = {}
    for name, task, columns in tasks:
        chances, targets = judged.chances[:, columns], judged.targets[:, columns]
        rows = ~np.isnan(targets).all(1)
        if rows.any():
            found[name] = _of_task(task, chances[rows], targets[rows])
    metrics: dict[str, Any] = {"split": judged.split, "posts": len(judged.chances), "tasks": found}
    metrics |= {"left_out": judged.left_out, "incomplete": judged.incomplete}
    if tasks.deciding not in found:
        return metrics
    # The deciding task's figures also stand at the top, where a script looks first.
    metrics |= {name: found[tasks.deciding][name] for name in WITH_INTERVALS}
    task, columns = tasks.by_name[tasks.deciding], tasks.columns[tasks.deciding]
    harm, truth = tasks.harm(judged.chances), tasks.harm(judged.targets)
    metrics["slices"] = {
        column: {
            value: task_metrics(task, judged.chances[rows, columns], judged.targets[rows, columns])
            for value, rows in _rows_by_value(values).items()
        }
        for column, values in judged.slices.items()
    }
    if tasks.can_decide:
        known = ~np.isnan(truth)
        metrics["harm"] = _of_harm(harm[known], truth[known] > 0.5, judged.decisions[known])
        metrics["false_alarms_by_group"] = false_alarms(judged.groups, truth, harm > 0.5)
    return metrics


def _rows_by_value(values: list[str]) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for row, value in enumerate(values):
        rows[value].append(row)
    return dict(sorted(sorted(rows.items(), key=lambda pair: -len(pair[1]))[:_MOST_SLICES]))


def resampled(task: Task, chances: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
    """Each figure over bootstrap draws, NaN where it has no value. As many posts always give the same draws."""
    random, count = np.random.default_rng(0), len(chances)
    draws = (random.integers(count, size=count) for _ in range(int(np.clip(_RESAMPLED_ROWS // count, 40, _RESAMPLES))))
    found = [task_metrics(task, chances[rows], targets[rows]) for rows in draws]
    return {name: np.array([each[name] for each in found], float) for name in WITH_INTERVALS}


def intervals(draws: dict[str, np.ndarray]) -> dict[str, list[float]]:
    known = {name: values for name, values in draws.items() if not np.isnan(values).all()}
    return {name: np.nanquantile(values, [0.025, 0.975]).tolist() for name, values in known.items()}


def _of_task(task: Task, chances: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
    figures = task_metrics(task, chances, targets)
    figures["intervals"] = intervals(resampled(task, chances, targets))
    if task.kind != "binary":
        binary = Task(kind="binary")
        own = answers(task, targets).astype(float) if task.kind == "multiclass" else targets
        said = answers(task, chances)
        figures["labels"] = {}
        for at, label in enumerate(task.labels):
            # A class is chosen for being the likeliest, even under one half. Its AUROC comes from its own score.
            chosen = task_metrics(binary, said[:, [at]].astype(float), own[:, [at]])
            figures["labels"][label] = chosen | {
                "auroc": task_metrics(binary, chances[:, [at]], own[:, [at]]).get("auroc")
            }
    if task.kind != "multilabel":
        truth, said = (
            (each[:, 0] > 0.5).astype(int) if task.kind == "binary" else each.argmax(1) for each in (targets, chances)
        )
        labels = task.labels or ["no", "yes"]
        counts = np.bincount(truth * len(labels) + said, minlength=len(labels) ** 2).reshape(len(labels), -1)
        figures["confusion"] = {"labels": labels, "counts": counts.tolist()}
    return figures


def _of_harm(harm: np.ndarray, truth: np.ndarray, decisions: np.ndarray) -> dict[str, Any]:
    """Harmful against harmless, which is what a decision rests on."""
    figures: dict[str, Any] = {
        "expected_calibration_error": calibration_error(harm, truth),
        "decisions": {
            name: {decision: int((decisions[rows] == decision).sum()) for decision in ("allow", "review", "flag")}
            for name, rows in (("harmful", truth), ("harmless", ~truth))
        },
    }
    recall = float((harm[truth] > 0.5).mean()) if truth.any() else None
    false_alarm_rate = float((harm[~truth] > 0.5).mean()) if not truth.all() else None
    figures |= {"recall": recall, "false_alarm_rate": false_alarm_rate}
    if recall is not None and false_alarm_rate is not None:
        bar = np.quantile(harm[~truth], 0.99, method="higher")
        alarms = 0.01 * recall + 0.99 * false_alarm_rate
        figures["recall_at_1pct_false_alarms"] = float((harm[truth] > bar).mean())
        figures["precision_at_1pct_prevalence"] = 0.01 * recall / alarms if alarms else None
    return figures


def calibration_bins(chances: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each tenth of the scale that has posts: their number, their mean score, and the share that are harmful."""
    bins = np.minimum((chances * _BINS).astype(int), _BINS - 1)
    counts = np.bincount(bins)
    said, found = (np.bincount(bins, values)[counts > 0] / counts[counts > 0] for values in (chances, truth))
    return counts[counts > 0], said, found


def calibration_error(chances: np.ndarray, truth: np.ndarray) -> float:
    counts, said, found = calibration_bins(chances, truth)
    return float(counts @ np.abs(said - found) / counts.sum())
