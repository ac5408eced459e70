"""Follows one source in this process, until it ends or a signal stops it."""

import asyncio
import json
import signal
import threading
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from hatesift.core.errors import describe
from hatesift.encoders.pieces import Origin
from hatesift.fusion.live.chat import ChatLine
from hatesift.fusion.live.events import Listener, event
from hatesift.fusion.live.models import LocalModels
from hatesift.fusion.live.room import Room
from hatesift.fusion.live.sender import Sender
from hatesift.fusion.live.settings import LiveSettings
from hatesift.fusion.live.source import Source
from hatesift.fusion.live.stream import Stream
from hatesift.fusion.live.webhooks import Webhooks

# After a signal, what is under way has this long.
_PARTING_S = 5


@dataclass
class Watch:
    origin: Origin
    models: LocalModels
    settings: LiveSettings
    show: Listener
    explain: bool = False
    chat: Path | None = None
    webhooks: Webhooks | None = None

    async def run(self) -> None:
        room = Room(self.settings)
        room.members += [self.show, *([self.webhooks] if self.webhooks else [])]
        stream = Stream(Sender(room, self.models, self.show, explain=self.explain, live=False))
        source = Source(self.origin, self.models.eyes.request(), stream)
        work = asyncio.create_task(self._follow(source, stream))
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, work.cancel)
        try:
            await asyncio.wait([work])
            source.close()
            if work.cancelled():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._finish(stream), _PARTING_S)
        finally:
            work.cancel()
            source.close()
            stream.close()
            if self.webhooks:
                await self.webhooks.close()
        if not work.cancelled():
            work.result()
        self.show(event("end", **stream.totals()))

    async def _follow(self, source: Source, stream: Stream) -> None:
        await self.models.warm()
        chatting = asyncio.create_task(self._read_chat(self.chat, stream)) if self.chat else None
        try:
            await source.follow()
            if chatting and self.chat and self.chat.is_file():
                await chatting
        except Exception:
            await self._finish(stream)  # What came before a fault is still judged.
            raise
        finally:
            if chatting:
                chatting.cancel()
        await self._finish(stream)

    async def _finish(self, stream: Stream) -> None:
        await stream.flush()
        if self.webhooks:
            await self.webhooks.finish()

    async def _read_chat(self, path: Path, stream: Stream) -> None:
        loop, lines = asyncio.get_running_loop(), asyncio.Queue[str | None](1)
        longest = 8 * self.settings.max_chat_chars

        def put(line: str | None) -> None:
            asyncio.run_coroutine_threadsafe(lines.put(line), loop).result()

        def read() -> None:
            # In a thread that nothing waits for, since a pipe may never end. The loop may close under it.
            with suppress(RuntimeError, CancelledError), path.open(encoding="utf-8-sig", errors="replace") as file:
                for line in iter(lambda: file.readline(longest), ""):
                    put(line)
                put(None)

        threading.Thread(target=read, daemon=True).start()
        while (line := await lines.get()) is not None:
            if len(stream.chat.pending) >= self.settings.max_pending_lines:
                await stream.chat.drained()
            if text := line.strip():
                self._add_line(text, stream)

    def _add_line(self, text: str, stream: Stream) -> None:
        fields = {"text": text}
        if text.startswith("{"):
            with suppress(ValueError, RecursionError):
                fields = json.loads(text)
        try:
            stream.chat.add(ChatLine.model_validate(fields))
        except ValidationError as error:
            self.show(event("error", code="invalid_request", message=f"Not a chat line: {describe(error)}"))
