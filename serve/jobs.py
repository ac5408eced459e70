"""Long media: a post is submitted, judged in the background, and its verdict kept for a while to be polled."""

import asyncio
import secrets
from contextlib import ExitStack, suppress
from typing import Literal

from cachetools import TLRUCache
from pydantic import BaseModel, Field
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from hatesift.core.post import Post
from hatesift.core.verdict import Explain, Verdict
from hatesift.serve.errors import Refusal
from hatesift.serve.service import Service
from hatesift.serve.settings import ServeSettings

_MOST_JOBS = 100_000
# A running job is written down this often. One whose gateway has died is forgotten after a few such beats.
_BEAT_S = 15


class Job(BaseModel):
    id: str
    status: Literal["running", "done", "failed"]
    verdict: Verdict | None = None
    error: str | None = Field(None, description="Why a failed job has no verdict. It may be submitted again.")


class Ledger:
    """The one replica that knows every job, so that any gateway can answer a poll."""

    def __init__(self, expiry_s: float) -> None:
        def expires(_: str, job: Job, now: float) -> float:
            return now + (4 * _BEAT_S if job.status == "running" else expiry_s)

        self._jobs: TLRUCache[str, Job] = TLRUCache(_MOST_JOBS, expires)

    async def put(self, job: Job) -> None:
        self._jobs[job.id] = job

    async def get(self, job_id: str) -> Job | None:
        return self._jobs.get(job_id)

    @staticmethod
    def idle_s(settings: ServeSettings) -> float:
        """How long after its last call the ledger surely holds nothing."""
        return settings.job_expiry_s + 4 * _BEAT_S


class Jobs:
    def __init__(self, service: Service, ledger: DeploymentHandle) -> None:
        self._service, self._ledger = service, ledger.options(_by_reference=True)
        self._running: set[asyncio.Task[None]] = set()
        self._held_bytes = 0

    async def submit(self, post: Post, explain: Explain, keep: bool) -> Job:
        size = sum(len(item) for _, item in post.media())
        if self._held_bytes + size > 2 * self._service.settings.max_body_bytes:
            raise Refusal("overloaded", "Too much media is waiting. Try again later.")
        job = Job(id=secrets.token_urlsafe(18), status="running")
        with ExitStack() as places:
            places.enter_context(self._service.admitted([post]))
            self._held_bytes += size
            places.callback(self._release, size)
            await self._ask("put", job)
            task = asyncio.create_task(self._run(job, post, explain, keep, places.pop_all()))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return job

    async def poll(self, job_id: str) -> Job:
        if job := await self._ask("get", job_id):
            return job
        raise Refusal(
            "not_found", "There is no such job. It may have expired, or been lost in a restart: submit it again."
        )

    async def finish(self) -> None:
        await asyncio.gather(*self._running, return_exceptions=True)
        if self._service.desk:
            await self._service.desk.close()

    def _release(self, size: int) -> None:
        self._held_bytes -= size

    async def _run(self, job: Job, post: Post, explain: Explain, keep: bool, places: ExitStack) -> None:
        with places:
            within_s = self._service.settings.job_deadline_s
            judging = asyncio.create_task(self._service.judge([post], explain, within_s, keep=keep))
            while not (await asyncio.wait([judging], timeout=_BEAT_S))[0]:
                with suppress(Refusal):
                    await self._ask("put", job)
        try:
            outcome = Job(id=job.id, status="done", verdict=judging.result()[0])
        except Refusal as refusal:
            outcome = Job(id=job.id, status="failed", error=refusal.message)
        await self._ask("put", outcome)

    async def _ask(self, method: str, argument: object) -> Job | None:
        try:
            async with asyncio.timeout(self._service.settings.deadline_s):
                return await getattr(self._ledger, method).remote(argument)
        except TimeoutError, RayError, RayServeException:
            raise Refusal("unavailable", "The list of jobs cannot be reached. Try again.") from None
