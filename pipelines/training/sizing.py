"""How much of a node each training worker, or each tuning trial, takes."""

import math

from hatesift.core.recipe import Recipe
from hatesift.pipelines.cluster import capacity, on_cluster

_THREADS_ON_CLUSTER = 4


def runs_backbone(recipe: Recipe) -> bool:
    return bool(recipe.trained_text) or recipe.fusion.kind == "early"


def worker_size(recipe: Recipe, count: int, *, trials: bool = False) -> tuple[int, float]:
    """The CPUs and GPUs for each of `count`. Trials may share a GPU. Raises if they can never all fit."""
    nodes = capacity()
    gpus = 0.0
    if nodes.gpus and not recipe.classical:
        gpus = 1 / math.ceil(count / nodes.gpus) if trials else 1
    nodes.require(f"{'tune.parallel' if trials else 'train.workers'} is {count}, which", count, 1, gpus)
    # A head over frozen features is too small to share between threads.
    usual = (_THREADS_ON_CLUSTER if on_cluster() else nodes.cpus) if runs_backbone(recipe) else 1
    threads = min(recipe.train.threads or usual, nodes.cpus)
    while nodes.room_for(threads, gpus) < count:
        threads -= 1
    return threads, gpus
