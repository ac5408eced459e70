"""A gateway's rooms, and the deployment through which several gateways share theirs."""

import asyncio
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from cachetools import TTLCache
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException

from hatesift.fusion.live.events import Event, Listener
from hatesift.fusion.live.room import Room
from hatesift.fusion.live.settings import LiveSettings

ROOMS = "rooms"
_EMPTY_ROOMS = 1000
_POLL_S = 5
_BACKLOG, _BATCH = 5000, 100

Posted = tuple[str, Event]  # With the room's name.


class Relay:
    """Hands each gateway's events to the others. It holds one only until they have fetched it."""

    def __init__(self) -> None:
        self._inboxes: dict[str, tuple[float, deque[Posted], asyncio.Event]] = {}

    async def publish(self, gateway: str, events: list[Posted]) -> None:
        for name, (polled, inbox, filled) in list(self._inboxes.items()):
            if time.monotonic() - polled > 3 * _POLL_S:
                del self._inboxes[name]
            elif name != gateway:
                inbox.extend(events)
                filled.set()

    async def poll(self, gateway: str) -> list[Posted]:
        _, inbox, filled = self._inboxes.get(gateway) or (0, deque(maxlen=_BACKLOG), asyncio.Event())
        self._inboxes[gateway] = time.monotonic(), inbox, filled
        if not inbox:
            filled.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(filled.wait(), _POLL_S)
        return _batch(inbox)


class Rooms:
    def __init__(self, settings: LiveSettings, relay: Callable[[], Any] | None) -> None:
        """`relay` gives a handle on the Relay, if there can be other gateways."""
        self._settings, self._relay, self._name = settings, relay, uuid.uuid4().hex
        self._rooms: WeakValueDictionary[str, Room] = WeakValueDictionary()
        # These keep their context for a client that comes back.
        self._left: TTLCache[str, Room] = TTLCache(_EMPTY_ROOMS, settings.context_s)
        self._members = 0
        self._outbox: deque[Posted] = deque(maxlen=_BACKLOG)
        self._tasks: dict[str, asyncio.Task[None]] = {}

    @contextmanager
    def joined(self, name: str | None, member: Listener) -> Iterator[Room]:
        """With no name, the room is the member's alone."""
        room = self._rooms.get(name) if name else None
        if room is None:
            room = Room(self._settings, partial(self._send, name) if name and self._relay else None)
        room.members.append(member)
        if name:
            self._rooms[name] = room
            self._members += 1
            if self._relay:
                self._run(self._receive_all)
        try:
            yield room
        finally:
            room.members.remove(member)
            if name:
                self._members -= 1
                self._left[name] = room
                asyncio.get_running_loop().call_later(self._settings.context_s + 1, self._left.expire)

    def _run(self, job: Callable[[], Any]) -> None:
        if job.__name__ not in self._tasks or self._tasks[job.__name__].done():
            self._tasks[job.__name__] = asyncio.create_task(job())

    def _send(self, room: str, event: Event) -> None:
        self._outbox.append((room, event))
        self._run(self._send_all)

    async def _send_all(self) -> None:
        while self._outbox:
            await self._call("publish", _batch(self._outbox))

    async def _receive_all(self) -> None:
        while self._members:
            for name, event in await self._call("poll") or ():
                if room := self._rooms.get(name):
                    room.relayed(event)

    async def _call(self, method: str, *arguments: Any) -> Any:
        """While the relay is down, members of this gateway still hear one another."""
        assert self._relay
        try:
            return await getattr(self._relay(), method).remote(self._name, *arguments)
        except RayError, RayServeException:
            await asyncio.sleep(1)
            return None


def _batch(queue: deque[Posted]) -> list[Posted]:
    return [queue.popleft() for _ in range(min(len(queue), _BATCH))]
