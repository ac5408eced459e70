"""The real HTTP application with its models in this process, for tests that need settings or a model of their own."""

from contextlib import asynccontextmanager

import httpx

from hatesift.fusion.detector import Detector
from hatesift.fusion.locate import Pinned
from hatesift.serve.api import build_api
from hatesift.serve.service import Service
from hatesift.serve.settings import ServeSettings


class TextStages:
    """Stands for the deployments."""

    def __init__(self):
        self._detectors = {}

    async def warm(self, model, folder, modalities):
        self._detectors[model] = Detector(folder, 1)

    async def judge(self, model, posts, explain, deadline):
        return list(self._detectors[model].judge(posts, explain=explain))


@asynccontextmanager
async def gateway(**values):
    settings = ServeSettings(**values)
    service = Service(settings, Pinned.of(settings.model), {})
    service.pipeline = TextStages()
    await service.pipeline.warm(service.model, service.folder, ())
    transport = httpx.ASGITransport(build_api(service, None))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
        yield service, http
