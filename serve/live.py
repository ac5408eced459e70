"""The `live` deployment, and a stream's way to it and to the other deployments.

It is apart from `audio` and `video`, whose replicas take one file at a time, for as long as that file needs.
"""

import asyncio
import logging
import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from cachetools import LRUCache
from ray import serve
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from hatesift.core.errors import HatesiftError
from hatesift.core.post import Post
from hatesift.core.reading import Part, Reading
from hatesift.core.recipe import Recipe
from hatesift.core.verdict import Verdict
from hatesift.encoders.audio.voice import VoiceState
from hatesift.encoders.live_reader import Frame
from hatesift.encoders.pieces import Sound
from hatesift.fusion.decide import Header
from hatesift.fusion.live.models import Readers
from hatesift.fusion.locate import Pinned
from hatesift.serve.errors import Code, Refusal
from hatesift.serve.pipeline import insisting
from hatesift.serve.service import Excerpt, Service

logger = logging.getLogger("ray.serve")
LIVE = "live"


class LiveReplica:
    """Keeps nothing that a stream needs, so any replica can take its next piece."""

    async def __init__(self, first: Pinned, threads: int, warm: bool) -> None:  # type: ignore[misc]
        self._threads = threads
        self._readers: LRUCache[str, Readers] = LRUCache(2)
        if warm:
            await self(first, "warm")

    async def __call__(self, model: Pinned, job: str, *arguments: Any) -> Any:
        if model.digest not in self._readers:
            folder = await asyncio.to_thread(model.open)
            self._readers.setdefault(model.digest, Readers(folder.recipe, self._threads))
        try:
            return await getattr(self._readers[model.digest], job)(*arguments)
        except Exception as error:
            # Ray logs what is raised here, and a library's message might quote its input.
            raise RuntimeError(str(error) if isinstance(error, HatesiftError) else type(error).__name__) from None


class NotJudged(HatesiftError):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


class ServedModels:
    """`Models`, for a gateway. Each call goes to the model that is being served at that moment."""

    def __init__(self, service: Service) -> None:
        self._service = service

    @property
    def recipe(self) -> Recipe:
        return self._service.folder.recipe

    async def detect(self, posts: Sequence[Post], explain: bool, draft: bool) -> list[Verdict]:
        # Only a line that someone sent may become a case for review.
        joined = [Excerpt.model_construct(**dict(post)) for post in posts[1:]]
        try:
            return await self._service.detect([posts[0], *joined], explain=explain, keep=not draft)
        except Refusal as refusal:
            raise NotJudged(refusal.code, refusal.message) from None

    async def judge(self, readings: Sequence[Reading], explain: bool) -> list[Verdict]:
        service = self._service
        deadline = asyncio.get_running_loop().time() + service.settings.deadline_s
        planned: Any = [(Header(None, None), reading) for reading in readings]
        try:
            verdicts = await service.pipeline.judge(service.model, planned, explain, deadline)
        except Refusal as refusal:
            raise NotJudged(refusal.code, refusal.message) from None
        service.metrics.record(verdicts[:1])
        return verdicts

    async def voice(self, samples: np.ndarray, states: list[VoiceState]) -> tuple[np.ndarray, list[VoiceState]]:
        return await self._call("voice", samples, states)

    async def hear(self, sound: Sound) -> Part:
        return await self._call("hear", sound)

    async def see(self, stream: str, frame: Frame) -> Part:
        return await self._call("see", stream, frame)

    @cached_property
    def _handle(self) -> DeploymentHandle:
        # Through the object store, since a direct call takes at most 4 MB.
        return serve.get_deployment_handle(LIVE).options(_by_reference=True)

    async def _call(self, job: str, *arguments: Any) -> Any:
        started = time.perf_counter()
        try:
            async with asyncio.timeout(self._service.settings.deadline_s):
                return await insisting(self._handle, self._service.model, job, *arguments)
        except (TimeoutError, RayError, RayServeException) as error:
            logger.error("The live stage failed with %s.", type(getattr(error, "cause", error)).__name__)
        finally:
            self._service.metrics.stage_seconds.labels(f"{LIVE}_{job}").observe(time.perf_counter() - started)
        raise NotJudged("unavailable", "The live stage is down.")
