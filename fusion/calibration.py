"""Turns logits into probabilities that mean what they say, for a post of any number of windows."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from hatesift.core.tasks import Tasks

# Any more, and enough harmless padding would hide plain hate.
_MAX_LENGTH_PENALTY = 0.5


class Calibration(BaseModel):
    scale: list[float]
    shift: list[float]
    # The worst of n windows looks worse than one window does: a harmful logit loses this times log(n).
    length_penalty: float = 0.0

    def probabilities(self, tasks: Tasks, logits: np.ndarray, counts: Sequence[int]) -> np.ndarray:
        """Maps each post's worst logits [posts, keys], and its number of windows, to probabilities."""
        harmful = [flag for _, task, _ in tasks for flag in task.harmful]
        penalty = self.length_penalty * np.log(counts)[:, None] * harmful
        return tasks.probabilities(logits * np.array(self.scale) + self.shift - penalty)


def fit_calibration(tasks: Tasks, logits: np.ndarray, targets: np.ndarray) -> Calibration:
    """Platt scaling for each yes/no score, and a temperature for each set of classes."""
    scale, shift = np.ones(len(tasks.keys)), np.zeros(len(tasks.keys))
    for _, task, columns in tasks:
        if task.kind == "multiclass":
            scale[columns] = _temperature(logits[:, columns], targets[:, columns])
            continue
        for column in range(columns.start, columns.stop):
            scale[column], shift[column] = _platt(logits[:, column], targets[:, column])
    calibration = Calibration(scale=scale.tolist(), shift=shift.tolist())
    harm = tasks.harm(calibration.probabilities(tasks, logits, [1] * len(logits)))
    calibration.length_penalty = _length_penalty(harm, tasks.harm(targets))
    return calibration


def _platt(logits: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
    from scipy.optimize import minimize

    known = ~np.isnan(targets)
    logits, yes = logits[known].astype(float), targets[known] > 0.5
    if yes.all() or not yes.any():
        return 1.0, 0.0
    # Platt's softened targets keep a small, cleanly separated set from giving certainty.
    soft = np.where(yes, (yes.sum() + 1) / (yes.sum() + 2), 1 / ((~yes).sum() + 2))

    def loss(line: np.ndarray) -> float:
        fitted = line[0] * logits + line[1]
        return float(np.mean(np.logaddexp(0, fitted) - soft * fitted))

    return tuple(minimize(loss, [1.0, 0.0], bounds=[(0.05, 20), (None, None)]).x)


def _temperature(logits: np.ndarray, targets: np.ndarray) -> float:
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    known = ~np.isnan(targets[:, 0])
    if not known.any():
        return 1.0
    classes = targets.shape[1]
    soft = (np.eye(classes)[targets[known].argmax(1)] * known.sum() + 1) / (known.sum() + classes)
    return minimize_scalar(lambda scale: -(soft * log_softmax(scale * logits[known], 1)).mean(), bounds=(0.05, 20)).x


def _length_penalty(harm: np.ndarray, truth: np.ndarray) -> float:
    """Fitted on made-up long posts: several harmless ones in a row, with and without a harmful one among them."""
    logits = np.log(harm.clip(1e-6) / (1 - harm).clip(1e-6))
    harmless, harmful = logits[truth <= 0.5], logits[truth > 0.5]
    if not len(harmless) or not len(harmful):
        return _MAX_LENGTH_PENALTY
    random = np.random.default_rng(0)
    counts = np.repeat([2, 4, 8, 16, 32], 200)
    clean = np.array([random.choice(harmless, count).max() for count in counts])
    tainted = np.maximum(clean, random.choice(harmful, len(counts)))

    def loss(penalty: float) -> float:
        cut = penalty * np.log(counts)
        return float(np.mean(np.logaddexp(0, clean - cut) + np.logaddexp(0, cut - tainted)))

    return min(np.linspace(0, _MAX_LENGTH_PENALTY, 11).tolist(), key=loss)
