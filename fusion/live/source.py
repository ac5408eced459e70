"""Feeds a stream from a file, a pipe or an address, and connects again when a live one drops."""

import asyncio
import os
import re
import stat
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from hatesift.core.errors import HatesiftError, InputError
from hatesift.encoders.pieces import Closed, Connected, Missed, Origin, Request, Resume, StreamPiece
from hatesift.encoders.worker import Worker
from hatesift.fusion.live.stream import Stream

_SCHEMES = ("rtmp", "rtmps", "rtsp", "rtsps", "http", "https")
_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.25, 5
# A pipe may be quiet for as long as its writer likes.
_PIPE_STALL_S = 10**8


def origin_of(source: str, live: bool | None) -> Origin:
    """No message repeats `source`: a mistyped address still holds its secret."""
    if source == "-":
        if os.isatty(0):
            raise InputError("Standard input is a terminal. Pipe a stream to it.")
        return Origin("", os.dup(0), live)
    if found := re.fullmatch(r"(\w+)://(.*)", source, re.DOTALL):
        if found[1].lower() not in _SCHEMES:
            raise InputError(f"An address must start with {', '.join(f'{each}:' for each in _SCHEMES)}")
        return Origin(f"{found[1].lower()}://{found[2]}", None, live)
    try:
        mode = (path := Path(source)).stat().st_mode
        if stat.S_ISDIR(mode):
            raise InputError("The source is a folder. `hatesift predict` judges a folder's files.")
        descriptor = os.open(path, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"The source could not be opened: {error.strerror}.") from None
    if stat.S_ISREG(mode):
        os.close(descriptor)
        return Origin(str(path.resolve()), None, live)
    return Origin("", descriptor, live)


class Source:
    def __init__(self, origin: Origin, request: Request, stream: Stream) -> None:
        self._origin, self._request, self._stream = origin, request, stream
        self._sender, self._settings = stream.sender, stream.sender.room.settings
        descriptors = [] if origin.descriptor is None else [origin.descriptor]
        self._worker = Worker("hatesift.encoders.live_decode", descriptors=descriptors)
        self._worker.start()
        self._resume = Resume()
        self._connections = 0

    async def follow(self) -> None:
        """Returns when the source has ended. Raises if it could not be opened, or broke off for good."""
        wait_s = give_up = 0.0
        while True:
            before = self._connections
            closed = await self._connect()
            self._stream.sound_stopped()
            if not self._connections:
                hint = " An MP4 can be piped only if its index comes first." if self._origin.descriptor else ""
                raise InputError(f"The source could not be read: {closed.fault or 'It holds nothing.'}{hint}")
            if closed.finished:
                if self._connections == before and wait_s > 2 * _FIRST_WAIT_S:
                    lost_s = self._resume.end_s, self._resume.end_s + time.monotonic() - (self._resume.since or 0)
                    self._sender.skipped("media", lost_s, "The broadcast ended while the source was down.")
                fault = closed.fault
                break
            if self._connections > before:
                fault, wait_s, give_up = closed.fault, _FIRST_WAIT_S, time.monotonic() + self._settings.reconnect_s
                self._sender.publish("disconnected", cause=fault or "The source closed the connection.")
            if time.monotonic() + wait_s > give_up:
                break
            await asyncio.sleep(wait_s)
            wait_s = min(2 * wait_s, _LONGEST_WAIT_S)
        if fault:
            raise HatesiftError(f"The source broke off: {fault}")

    async def _connect(self) -> Closed:
        closed = Closed(None, self._resume)
        try:
            async for piece in self._pieces():
                if isinstance(piece, tuple):
                    self._stream.add(piece[1], piece[0])
                    self._resume.end_s = max(self._resume.end_s, getattr(piece[1], "end_s", None) or 0)
                    self._resume.since = time.monotonic()
                    if not self._sender.live:
                        await self._stream.drained()
                elif isinstance(piece, Connected):
                    self._connections += 1
                    self._sender.live = piece.live
                    self._sender.publish("connected", live=piece.live)
                elif isinstance(piece, Missed):
                    self._sender.skipped(piece.kind, piece.time_s, piece.cause, piece.count)
                elif isinstance(piece, Closed):
                    closed, self._resume = piece, piece.resume
        except InputError as error:
            if not self._connections:
                raise
            # The decoder crashed or hung. Only a live address can go on from where it is now.
            return Closed(str(error), self._resume, finished=not (self._sender.live and "://" in self._origin.address))
        return closed

    async def _pieces(self) -> AsyncIterator[StreamPiece]:
        stall_s = self._settings.stall_s
        patience_s = _PIPE_STALL_S if self._origin.descriptor else 3 * stall_s + self._request.limits.stall_s
        pieces = self._worker.run(patience_s, _follow, self._origin, self._request, self._resume, stall_s)
        done: Any = object()
        while (piece := await asyncio.to_thread(next, pieces, done)) is not done:
            yield piece

    def close(self) -> None:
        self._worker.interrupt()


def _follow(*arguments: Any) -> Any:
    # The child is sent this function by name, so that FFmpeg is imported there and not here.
    from hatesift.encoders.live_decode import follow

    return follow(*arguments)
