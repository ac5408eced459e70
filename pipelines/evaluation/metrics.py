"""How well scores match labels."""

from typing import Any

import numpy as np

from hatesift.core.tasks import Task, Tasks


def auroc(truth: np.ndarray, scores: np.ndarray) -> float | None:
    """None when only one answer occurs."""
    if truth.all() or not truth.any():
        return None
    # The Mann-Whitney form. scikit-learn's checks cost more than the sum, and resampling calls this thousands of times.
    harmless = np.sort(scores[~truth])
    below = np.searchsorted(harmless, scores[truth], "left") + np.searchsorted(harmless, scores[truth], "right")
    return float(below.mean() / 2 / len(harmless))


def answers(task: Task, values: np.ndarray) -> np.ndarray:
    """Maps one task's probabilities or targets [rows, width] to yes or no for each of its labels."""
    return np.eye(task.width, dtype=bool)[values.argmax(1)] if task.kind == "multiclass" else values > 0.5


def task_metrics(task: Task, chances: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
    """One task's figures over the rows that have its label. Arrays are [rows, width].

    Precision and recall are those of `yes` for a yes/no task, and means over the labels otherwise.
    """
    known = ~np.isnan(targets)
    rows = known.any(1)
    chances, known = chances[rows], known[rows]
    truth, said = answers(task, np.nan_to_num(targets[rows])), answers(task, chances)
    if not rows.any():
        return {"posts": 0}
    aurocs = [auroc(truth[known[:, at], at], chances[known[:, at], at]) for at in range(task.width)]
    right = (truth == said).all(1) if task.kind == "multiclass" else (truth == said)[known]
    if task.kind == "binary":
        truth, said, known = np.hstack([truth, ~truth]), np.hstack([said, ~said]), np.hstack([known, known])
    hits, true, claimed = ((each & known).sum(0) for each in (truth & said, truth, said))
    precision, recall, f1 = hits / claimed.clip(1), hits / true.clip(1), 2 * hits / (true + claimed).clip(1)
    occurring = (true + claimed) > 0
    shown = slice(1) if task.kind == "binary" else occurring
    return {
        "posts": int(rows.sum()),
        "accuracy": float(right.mean()),
        "precision": _mean(precision[shown].tolist()) if claimed[shown].any() else None,
        "recall": _mean(recall[shown].tolist()) if true[shown].any() else None,
        "macro_f1": _mean(f1[occurring].tolist()),
        "weighted_f1": float(f1 @ true / true.sum()) if true.any() else None,
        "auroc": _mean(aurocs),
    }


def all_metrics(tasks: Tasks, chances: np.ndarray, targets: np.ndarray) -> dict[str, dict[str, Any]]:
    return {name: task_metrics(task, chances[:, columns], targets[:, columns]) for name, task, columns in tasks}


def mean_auroc(tasks: Tasks, chances: np.ndarray, targets: np.ndarray) -> float:
    """Over the tasks, by their weights. Chance level when no task has both answers."""
    found = all_metrics(tasks, chances, targets)
    weights = {name: task.weight for name, task, _ in tasks if task.weight and found[name].get("auroc") is not None}
    return (
        float(np.average([found[name]["auroc"] for name in weights], weights=list(weights.values())))
        if weights
        else 0.5
    )


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
