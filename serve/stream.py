"""`WS /v1/stream`: one client's connection to a room. The guard has checked its key and origin."""

import asyncio
import json
import uuid
from contextlib import suppress
from functools import cache
from typing import Any

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from ray import serve

from hatesift.core.errors import InputError
from hatesift.fusion.live.events import Event, event
from hatesift.fusion.live.room import Room
from hatesift.fusion.live.sender import Sender
from hatesift.fusion.live.stream import Stream
from hatesift.serve.bodies import switch
from hatesift.serve.errors import Refusal
from hatesift.serve.live import ServedModels
from hatesift.serve.rooms import ROOMS, Rooms
from hatesift.serve.service import Service
from hatesift.serve.stream_messages import Intake, takes

SUBPROTOCOL = "hatesift"
_LONGEST_NAME = 200
_BACKLOG = 2000
_RESTART, _TOO_SLOW = 1012, 1013


def router(service: Service) -> APIRouter:
    routes, models = APIRouter(), ServedModels(service)
    relay = cache(lambda: serve.get_deployment_handle(ROOMS).options(_by_reference=True))
    rooms = Rooms(service.settings.live, relay if service.settings.max_gateways > 1 else None)
    parting: set[asyncio.Task[None]] = set()

    @routes.websocket("/v1/stream")
    async def stream(socket: WebSocket) -> None:
        name, explain = socket.query_params.get("room"), switch(socket, "explain", False)
        if len(name or "") > _LONGEST_NAME:
            raise Refusal("invalid_request", f"A room's name may have {_LONGEST_NAME} characters.")
        await socket.accept(SUBPROTOCOL if SUBPROTOCOL in socket.scope["subprotocols"] else None)
        client = _Client(socket, service)
        with rooms.joined(name, client.tell) as room:
            sender = Sender(room, models, client.tell, client.member, explain)
            client.tell(
                event("ready", room=name, member=client.member, model=service.folder.label, takes=takes(models.recipe))
            )
            intake = Intake(own := Stream(sender))
            try:
                await client.run(intake)
            finally:
                # Serve cancels this task when the client goes. The room should still hear its last words.
                parting.add(task := asyncio.create_task(_part(intake, own, room if name else None)))
                task.add_done_callback(parting.discard)

    return routes


async def _part(intake: Intake, stream: Stream, room: Room | None) -> None:
    intake.close()
    if room:
        with suppress(TimeoutError):
            await asyncio.wait_for(intake.finish(), room.settings.speech_wait_s)
    stream.close()


class _Client:
    def __init__(self, socket: WebSocket, service: Service) -> None:
        self._socket, self._settings, self._metrics = socket, service.settings.live, service.metrics
        self.member = uuid.uuid4().hex[:8]
        self._outbox: asyncio.Queue[Event] = asyncio.Queue(_BACKLOG)
        self._too_slow = asyncio.Event()

    def tell(self, told: Event) -> None:
        if told.get("member", self.member) == self.member:
            self._metrics.record_live(told)
        try:
            self._outbox.put_nowait(told)
        except asyncio.QueueFull:
            self._too_slow.set()

    async def run(self, intake: Intake) -> None:
        jobs = self._receive(intake), self._send(), self._too_slow.wait()
        tasks: list[asyncio.Task[Any]] = [asyncio.create_task(job) for job in jobs]
        try:
            done, _ = await asyncio.wait(tasks, timeout=self._settings.longest_s, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        for task in done:
            task.result()
        if self._too_slow.is_set() or not done:
            why = (_TOO_SLOW, "Too many events were not taken.") if done else (_RESTART, "Connect again (longest_s).")
            with suppress(TimeoutError, WebSocketDisconnect):
                await asyncio.wait_for(self._socket.close(*why), 5)

    async def _receive(self, intake: Intake) -> None:
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            body = message["text"] if message.get("text") is not None else message["bytes"]
            if len(body) > (limit := self._settings.max_message_bytes):
                cause = f"The message is over the limit of {limit:,} bytes (live.max_message_bytes)."
                self.tell(event("error", code="too_large", message=cause))
                continue
            try:
                intake.take(body)
            except InputError as error:
                self.tell(event("error", code="invalid_request", message=str(error)))
            await asyncio.sleep(0)  # A burst must not keep the other clients waiting.

    async def _send(self) -> None:
        with suppress(WebSocketDisconnect):
            while True:
                await self._socket.send_text(json.dumps(await self._outbox.get()))
