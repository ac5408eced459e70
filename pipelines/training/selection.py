"""Chooses the features that a classical estimator gets to see."""

from typing import Any

import numpy as np
from sklearn.feature_selection import RFE, f_classif
from sklearn.svm import LinearSVC

from hatesift.core.sections.classical import SelectionSettings

# mRMR looks among this many of the most relevant features for each one that it keeps.
_CANDIDATES = 5
# Sparse features hardly correlate, and dividing by almost nothing would favour noise.
_LEAST_REDUNDANCY = 0.01


def select(
    settings: SelectionSettings | None, features: Any, classes: np.ndarray, weights: np.ndarray, seed: int
) -> np.ndarray:
    """The columns to keep, in order."""
    if settings is None or settings.keep >= features.shape[1]:
        return np.arange(features.shape[1])
    if settings.kind == "mrmr":
        return np.sort(_mrmr(features, classes, settings.keep))
    # A linear SVM ranks for every estimator, since not all of them can.
    ranker = RFE(LinearSVC(C=0.3, random_state=seed), n_features_to_select=settings.keep, step=0.1)
    return ranker.fit(features, classes, sample_weight=weights).get_support(indices=True)


def _mrmr(features: Any, classes: np.ndarray, keep: int) -> np.ndarray:
    """Takes, again and again, the feature with the most F statistic for its mean correlation with those taken."""
    with np.errstate(divide="ignore", invalid="ignore"):
        relevance = np.nan_to_num(np.abs(f_classif(features.astype(float), classes)[0]), posinf=1e12)
    candidates = np.argsort(-relevance, kind="stable")[: keep * _CANDIDATES]
    relevance, by_row = relevance[candidates], features[:, candidates].astype(float)
    by_column, posts = by_row.T.tocsr(), features.shape[0]
    mean = np.asarray(by_row.mean(0)).ravel()
    deviation = np.sqrt((np.asarray(by_row.power(2).mean(0)).ravel() - mean**2).clip(min=1e-12))
    taken, redundancy = list[int](), np.zeros(len(candidates))
    while len(taken) < keep:
        merit = relevance / (redundancy / max(1, len(taken))).clip(min=_LEAST_REDUNDANCY)
        merit[taken] = -1
        taken.append(best := int(merit.argmax()))
        covariance = (by_column[best] @ by_row).toarray()[0] / posts - mean[best] * mean
        redundancy += np.abs(covariance) / (deviation[best] * deviation)
    return candidates[taken]
