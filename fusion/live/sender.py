"""What the lanes of one sender's stream share, and the queue that each of its media lanes is built on."""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from hatesift.core.errors import HatesiftError
from hatesift.core.post import Post
from hatesift.core.reading import Interval, Part, Reading
from hatesift.core.verdict import Verdict
from hatesift.fusion.live.events import Listener, event
from hatesift.fusion.live.models import Models
from hatesift.fusion.live.room import Room, Said
from hatesift.fusion.read import plan

BEHIND = "The stream comes faster than it can be judged."


@dataclass
class Sender:
    room: Room
    models: Models
    reply: Listener  # To this sender alone.
    member: str | None = None
    explain: bool = False
    # Only a live stream is ever skipped.
    live: bool = True
    totals: Counter[str] = field(default_factory=Counter)
    # The recent frames' features, for models that use pixels.
    scene: Part | None = None

    def publish(self, name: str, **fields: Any) -> None:
        self.totals["alerts"] += name == "alert"
        self.room.publish(event(name, member=self.member, **fields))

    def skipped(self, kind: str, time_s: Interval, cause: str, count: int | None = None) -> None:
        self.totals["skipped_frames"] += count or 0
        self.totals["skipped_ms"] += 0 if kind == "frames" else round(1000 * (time_s[1] - time_s[0]))
        self.publish("skipped", kind=kind, time_s=time_s, cause=cause, count=count)

    async def judge(self, readings: Sequence[tuple[Reading, list[Said]]]) -> list[Verdict]:
        """Each reading comes with the earlier words that it holds, which are then not its context too."""
        whole = []
        for reading, held in readings:
            asides = plan(Post(context=self.room.context(held)), self.models.recipe)
            whole.append(reading + [part for part in asides if isinstance(part, Part)])
        return await self.models.judge(whole, self.explain)


def cause_of(error: Exception) -> str:
    if isinstance(error, HatesiftError):
        return str(error)
    # Only the type: a library's message might quote its input.
    logging.getLogger(__name__).error("A model failed on a live stream with %s.", type(error).__name__)
    return f"A model failed ({type(error).__name__})."


class Lane[T]:
    """Works through its items in order, so that whoever adds one never has to wait."""

    def __init__(self, sender: Sender) -> None:
        self._sender, self._settings = sender, sender.room.settings
        self._waiting: deque[tuple[float, T]] = deque()
        self._task: asyncio.Task[None] | None = None

    def add(self, item: T) -> None:
        self._waiting.append((time.monotonic(), item))
        if self._sender.live:
            self._shed()
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work())

    def waited_s(self) -> float:
        return time.monotonic() - self._waiting[0][0] if self._waiting else 0

    async def drained(self) -> None:
        if self._task:
            await asyncio.shield(self._task)

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    async def _work(self) -> None:
        while self._waiting:
            if self._sender.live:
                await self._give_way()
                self._shed()
            if self._waiting:
                await self._handle(*self._waiting.popleft())

    async def _give_way(self) -> None:
        pass

    def _shed(self) -> None:
        raise NotImplementedError

    async def _handle(self, arrived: float, item: T) -> None:
        raise NotImplementedError
