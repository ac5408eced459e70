"""What a client sends on `WS /v1/stream`, and how it becomes a stream's pieces. docs/live.md has the protocol."""

import asyncio
import base64
import binascii
import json
import time
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from hatesift.core.errors import InputError, describe
from hatesift.core.recipe import Recipe
from hatesift.encoders.audio.tracks import Sounds
from hatesift.encoders.live_reader import Encoded, picture_channels, sound_channels
from hatesift.encoders.pieces import Sound
from hatesift.fusion.live.chat import ChatLine
from hatesift.fusion.live.events import event
from hatesift.fusion.live.stream import Stream

_PCM, _PICTURE = b"\1", b"\2"
_BLOCK_S = 0.1
# Sound that is this much overdue has stopped, and its last words should not wait for more.
_OVERDUE_S = 1.0

Seconds = Annotated[float, Field(ge=0, le=1e10, allow_inf_nan=False)]


class _Message(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Audio(_Message):
    type: Literal["audio"]
    rate: int = Field(ge=8000, le=192_000)
    channels: int = Field(1, ge=1, le=8)
    format: Literal["s16le", "f32le"] = "s16le"
    data: str = ""
    time_s: Seconds | None = None


class Picture(_Message):
    type: Literal["frame"]
    data: str
    time_s: Seconds | None = None


class Flush(_Message):
    type: Literal["flush"]


Message = ChatLine | Audio | Picture | Flush
_MESSAGES: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="type")])


def takes(recipe: Recipe) -> list[str]:
    reads = {"chat": recipe.channels("text"), "audio": sound_channels(recipe), "frame": picture_channels(recipe)}
    return [kind for kind, channels in reads.items() if channels]


class Intake:
    """Never waits: Serve queues whatever is not taken, without bound."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._sounds = Sounds(_BLOCK_S)
        self._form: Audio | None = None
        self._odd_bytes = b""
        self._began: float | None = None
        self._overdue: asyncio.TimerHandle | None = None
        self._flushing: set[asyncio.Task[None]] = set()

    def take(self, message: str | bytes) -> None:
        """Raises InputError for a message that cannot be used."""
        if isinstance(message, bytes):
            if message[:1] not in (_PCM, _PICTURE):
                raise InputError("A binary message starts with the byte 1 (sound) or 2 (a frame).")
            (self._sound if message[:1] == _PCM else self._frame)(message[1:], None)
            return
        match parsed := _parsed(message):
            case ChatLine():
                self._stream.chat.add(parsed)
            case Audio():
                self._state_form(parsed)
                self._sound(_from_base64(parsed.data), parsed.time_s)
            case Picture():
                self._frame(_from_base64(parsed.data), parsed.time_s)
            case Flush():
                self._start_flush()

    def close(self) -> None:
        for pending in filter(None, (self._overdue, *self._flushing)):
            pending.cancel()

    async def finish(self) -> None:
        self._sound_stopped()
        await self._stream.flush()

    def _state_form(self, new: Audio) -> None:
        old, self._form = self._form, new.model_copy(update={"data": ""})
        if old and (old.rate, old.channels, old.format) != (new.rate, new.channels, new.format):
            self._odd_bytes = b""

    def _sound(self, data: bytes, time_s: float | None) -> None:
        self._check_taken("audio")
        if (form := self._form) is None:
            raise InputError('State the rate first, as in {"type": "audio", "rate": 48000}.')
        floats, data = form.format == "f32le", self._odd_bytes + data
        width = form.channels * (4 if floats else 2)
        whole = len(data) // width * width
        self._odd_bytes = data[whole:]
        if not whole:
            return
        self._began = self._began or time.monotonic()
        self._add(self._sounds.add_pcm(data[:whole], floats, form.channels, form.rate, time_s or 0))
        if self._overdue:
            self._overdue.cancel()
        wait_s = _OVERDUE_S + min(5, whole / width / form.rate)
        self._overdue = asyncio.get_running_loop().call_later(wait_s, self._sound_stopped)

    def _add(self, blocks: Iterable[Sound]) -> None:
        for block in blocks:
            self._stream.add(block)

    def _sound_stopped(self) -> None:
        self._add(self._sounds.finish())
        self._stream.sound_stopped()

    def _frame(self, data: bytes, time_s: float | None) -> None:
        self._check_taken("frame")
        self._began = self._began or time.monotonic()
        self._stream.add(Encoded(data, time.monotonic() - self._began if time_s is None else time_s))

    def _check_taken(self, kind: str) -> None:
        if kind not in takes(self._stream.sender.models.recipe):
            raise InputError(f"This model does not read {'sound' if kind == 'audio' else 'video'}.")

    def _start_flush(self) -> None:
        if len(self._flushing) >= self._stream.sender.room.settings.max_pending_lines:
            raise InputError("Too many flushes are waiting.")
        self._sound_stopped()
        task = asyncio.create_task(self._flush())
        self._flushing.add(task)
        task.add_done_callback(self._flushing.discard)

    async def _flush(self) -> None:
        await self._stream.drained()
        await self._stream.chat.drained()
        self._stream.sender.reply(event("flushed", **self._stream.totals()))


def _parsed(text: str) -> Message:
    try:
        return _MESSAGES.validate_python(json.loads(text))  # pydantic's parser refuses a lone surrogate.
    except ValidationError as error:
        if error.errors()[0]["type"].startswith("union_tag"):
            raise InputError("A message is a JSON object whose type is chat, audio, frame or flush.") from None
        raise InputError(f"Not a valid message: {describe(error)}") from None
    except ValueError, RecursionError:
        raise InputError("A text message must be JSON.") from None


def _from_base64(data: str) -> bytes:
    try:
        return base64.b64decode(data.partition(",")[2] if data.startswith("data:") else data, validate=True)
    except binascii.Error, ValueError:
        raise InputError("data is not valid base64.") from None
