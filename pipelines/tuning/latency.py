"""A trial's latency: the time that its compiled model takes over a post, from the raw media on."""

import hashlib
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from hatesift.core.recipe import Recipe
from hatesift.pipelines.evaluation.speed import Stopwatch
from hatesift.pipelines.training.finish import finish
from hatesift.pipelines.training.split import LEFT_OUT, VALIDATION, Corpus

# Enough to choose the precision of the compiled form by.
_CHECKED_POSTS = 200


def shape_of(recipe: Recipe) -> str:
    """Equal for recipes whose models do the same work on a post. They share one timing, so noise cannot rank them."""
    learning = {
        **dict.fromkeys(["name", "description", "data", "train", "tune", "policy", "gates"], True),
        "tasks": {"__all__": {"weight"}},
        "text": {"dropout"},
        "fusion": {"dropout", "modality_dropout", "weights"},
    }
    if recipe.classical and recipe.classical.estimator in ("logistic", "naive_bayes", "svm", "sgd"):
        learning["classical"] = {"parameters"}  # Those of trees decide how large they grow.
    return hashlib.sha256(recipe.model_dump_json(exclude=learning).encode()).hexdigest()[:12]  # type: ignore[arg-type]


def latency_ms(stopwatch: Stopwatch, recipe: Recipe, corpus: Corpus, weights: Path) -> float:
    sides = np.concatenate(corpus.sides)
    validation = np.flatnonzero(sides == VALIDATION)
    few = np.full_like(sides, LEFT_OUT)
    few[validation[:: 1 + len(validation) // _CHECKED_POSTS]] = VALIDATION
    small = replace(corpus, sides=np.split(few, np.cumsum([len(each) for each in corpus.sides])[:-1]))
    with tempfile.TemporaryDirectory(prefix="hatesift-trial-") as scratch:
        return stopwatch.ms_per_post(finish(recipe, small, Path(shutil.copytree(weights, scratch, dirs_exist_ok=True))))
