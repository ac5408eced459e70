"""Trains and serves as the commands do, but in this process, which spares each of many models Ray's start-up."""

import asyncio
import pickle
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest import mock

import torch

from hatesift.core.post import as_post
from hatesift.core.reading import passages_of
from hatesift.fusion.decide import Header
from hatesift.fusion.detector import Detector
from hatesift.fusion.locate import Pinned
from hatesift.pipelines import features, pool, train
from hatesift.pipelines.training import distributed
from hatesift.pipelines.training.examples import Examples
from hatesift.pipelines.training.trainers import trainer_for


@contextmanager
def without_ray():
    def run_here(names, build, **_):
        stage = build()
        return (stage(name, {}) for name in names)

    @contextmanager
    def fit_here(recipe, corpus, run):
        with tempfile.TemporaryDirectory() as folder:
            trainer = trainer_for(recipe, Examples(recipe, corpus), torch.device("cpu"))
            for figures in trainer.epochs():
                run.log_epoch(figures)
            trainer.save_best(Path(folder))
            yield Path(folder)

    torch.set_num_threads(1)
    with (
        mock.patch.object(pool, "run_on_ray", run_here),
        mock.patch.object(features, "ray_session", nullcontext),
        mock.patch.object(train, "ray_session", nullcontext),
        mock.patch.object(distributed, "fitted_on_ray", fit_here),
    ):
        yield


def trained_here(job):
    with without_ray():
        return train.train(job).folder


def fitted_here(job):
    """The trainer after its last epoch, with its examples, and no compiled model."""
    with without_ray(), train.corpus_on_ray(job) as (recipe, corpus):
        examples = Examples(recipe, corpus)
        trainer = trainer_for(recipe, examples, torch.device("cpu"))
        list(trainer.epochs())
        return trainer, examples


def served(folder, posts):
    """Verdicts from the deployments' own classes, with all that passes between them copied, as Ray does."""
    from hatesift.serve.replicas import FusionReplica, TextReplica

    async def replica(kind, *arguments):
        await (made := kind.__new__(kind)).__init__(*arguments)
        return made

    async def judge():
        text, fusion = await replica(TextReplica, model, 1), await replica(FusionReplica, model)
        if passages := passages_of(readings):
            encoded = await text(model, [each.text for each in passages], False)
            for passage, windows in zip(passages, encoded, strict=True):
                passage.windows = windows
        return await fusion(model, [Header(None, None)] * len(posts), pickle.loads(pickle.dumps(readings)), False)

    model = Pinned.of(str(folder.path))
    with Detector(folder, 1) as detector:
        readings = [detector.read(as_post(post)) for post in posts]
    return asyncio.run(judge())
