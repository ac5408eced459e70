"""Runs the training loop on Ray Train, which also resumes it from the last epoch's checkpoint."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray.train
import ray.train.torch
import torch

from hatesift.core.errors import HatesiftError, InputError
from hatesift.core.recipe import Recipe
from hatesift.core.storage import filesystem, remove_folder
from hatesift.encoders.runtime import has_gpu
from hatesift.pipelines.cluster import on_cluster
from hatesift.pipelines.features import feature_settings
from hatesift.pipelines.progress import say
from hatesift.pipelines.shards import storage
from hatesift.pipelines.tracking import Run
from hatesift.pipelines.training.examples import Examples
from hatesift.pipelines.training.fit import STATE, WIDTHS
from hatesift.pipelines.training.sizing import runs_backbone, worker_size
from hatesift.pipelines.training.split import TRAIN, Corpus
from hatesift.pipelines.training.trainers import trainer_for

_RESTARTS = 3


@contextmanager
def fitted_on_ray(recipe: Recipe, corpus: Corpus, run: Run) -> Iterator[Path]:
    """Yields the best epoch's weights. Until the block ends well, the same recipe and data carry on from here."""
    workers = 1 if recipe.classical else recipe.train.workers
    if workers > corpus.count(TRAIN):
        raise InputError(f"train.workers is {workers}, which is more than there are training rows.")
    threads, gpus = worker_size(recipe, workers)
    on_gpu = gpus > 0 and _gpus_work()
    key = hashlib.sha256(f"{recipe.model_dump_json()} {feature_settings(recipe)} {corpus.fingerprint}".encode())
    name = f"{recipe.name}-{key.hexdigest()[:12]}"
    # A worker waits at each epoch's end until Ray next looks at it. Many epochs are far shorter than Ray's 2 s.
    os.environ["RAY_TRAIN_HEALTH_CHECK_INTERVAL_S"] = "0.5" if runs_backbone(recipe) else "0.1"
    if elastic := on_cluster() and workers > 1:
        # Ray may count on a node that has just died, and would wait a minute for it before it counts again.
        os.environ["RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S"] = "10"
    system, path = filesystem(storage("checkpoints"))
    trainer = ray.train.torch.TorchTrainer(
        _work,
        train_loop_config={"recipe": recipe, "corpus": corpus, "threads": threads, "on_gpu": on_gpu},
        scaling_config=ray.train.ScalingConfig(
            # Workers share one batch, so those that are left when a node has gone learn the same.
            num_workers=(1, workers) if elastic else workers,
            use_gpu=gpus > 0,
            resources_per_worker={"CPU": threads, "GPU": gpus},
        ),
        torch_config=ray.train.torch.TorchConfig(backend="nccl" if on_gpu else "gloo"),
        run_config=ray.train.RunConfig(
            name=name,
            storage_path=path,
            storage_filesystem=system,
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
            failure_config=ray.train.FailureConfig(max_failures=_RESTARTS),
            callbacks=[_Curves(run)],
        ),
    )
    result = trainer.fit()
    if error := result.metrics.get("error"):
        remove_folder(storage("checkpoints", name))
        raise InputError(error)
    with result.checkpoint.as_directory() as checkpoint:
        yield Path(checkpoint)
    remove_folder(storage("checkpoints", name))


def _gpus_work() -> bool:
    if not (usable := ray.get(ray.remote(num_cpus=0, num_gpus=0.01)(lambda: has_gpu()).remote())):
        say("Warning: torch cannot use the GPUs that Ray's nodes declare, so their CPUs train. Check the driver.")
    return usable


class _Curves(ray.train.UserCallback):
    def __init__(self, run: Run) -> None:
        self._run = run

    def after_report(self, run_context: Any, metrics: list[dict[str, Any]], checkpoint: Any) -> None:
        if "epoch" in metrics[0]:
            self._run.log_epoch(metrics[0])


def _work(config: dict[str, Any]) -> None:
    torch.set_num_threads(config["threads"])
    try:
        _fit(
            config["recipe"],
            config["corpus"],
            ray.train.torch.get_device() if config["on_gpu"] else torch.device("cpu"),
        )
    except HatesiftError as error:
        # Reported, not raised: Ray would try again, and then bury the message in its own.
        _report({"error": str(error)}, lambda folder: (folder / "error").touch())


def _fit(recipe: Recipe, corpus: Corpus, device: torch.device) -> None:
    trainer = trainer_for(recipe, Examples(recipe, corpus), device)
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            if (Path(folder) / WIDTHS).exists():
                return
            if (Path(folder) / STATE).exists():
                trainer.load_checkpoint(Path(folder))
    for figures in trainer.epochs():
        _report(figures, trainer.save_best if trainer.finished else trainer.save_checkpoint)


def _report(figures: dict[str, Any], save: Callable[[Path], None]) -> None:
    if ray.train.get_context().get_world_rank():
        ray.train.report(figures)
        return
    with tempfile.TemporaryDirectory() as folder:
        save(Path(folder))
        ray.train.report(figures, ray.train.Checkpoint.from_directory(folder))
