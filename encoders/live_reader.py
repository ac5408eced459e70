"""Reads a live stream a piece at a time, with the models and followers that read files."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from cachetools import TTLCache

from hatesift.core.errors import InputError
from hatesift.core.limits import Limits
from hatesift.core.reading import CHANNELS_OF, WINDOW_S, Channel, Part, failed
from hatesift.core.recipe import Recipe
from hatesift.encoders.media import MediaReader
from hatesift.encoders.pieces import Damage, Picture, Piece, Request, Sound, TrackEnd

if TYPE_CHECKING:
    from hatesift.encoders.video.choose import Chooser
    from hatesift.encoders.video.screens import Known

_STREAMS, _FORGOTTEN_S = 64, 60
_FRAME_PIXELS = 7680 * 4320


@dataclass(slots=True)
class Encoded:
    """A frame as a client sent it."""

    data: bytes
    time_s: float


Frame = Picture | Encoded


@dataclass(slots=True)
class _Memory:
    """What spares a stream's next frame some work. Losing it loses nothing else."""

    chooser: Chooser
    known: Known = field(default_factory=list)
    time_s: float = 0.0
    clock_s: float = 0.0


def sound_channels(recipe: Recipe) -> list[Channel]:
    return recipe.channels("audio")


def picture_channels(recipe: Recipe) -> list[Channel]:
    return [channel for channel in recipe.channels("video") if channel not in CHANNELS_OF["audio"]]


class LiveReader(MediaReader):
    """For one thread at a time."""

    def __init__(self, recipe: Recipe, threads: int) -> None:
        super().__init__(recipe, threads)
        self._memories: TTLCache[str, _Memory] = TTLCache(_STREAMS, _FORGOTTEN_S)

    def request(self) -> Request:
        """What a source's decoder should give this model."""
        return self._request("video", self._recipe.channels("video"))

    def load(self, channels: list[Channel]) -> None:
        for channel in channels:
            self._model(channel)

    def hear(self, sound: Sound) -> Part:
        part = Part("audio")
        self._gather([sound, TrackEnd(sound.end_s)], sound_channels(self._recipe), part)
        return part

    def see(self, stream: str, frame: Frame) -> Part:
        """A part with no channels if the frame is like the stream's last."""
        from hatesift.encoders.video.choose import Chooser
        from hatesift.encoders.video.screens import Screens

        # The client has chosen its frames already, so each that differs is read, as in an animation.
        memory = self._memories.get(stream) or _Memory(Chooser(self.request(), animation=True))
        self._memories[stream] = memory
        part, channels = Part("video"), picture_channels(self._recipe)
        try:
            picture = frame if isinstance(frame, Picture) else self._chosen(frame, memory, part)
        except InputError as error:
            return failed("video", str(error))
        if picture is None:
            return part
        end = TrackEnd(picture.time_s or 0)
        if picture.for_writing and "writing" in channels:
            screens = Screens(self._model("writing"), part, memory.known)
            screens.add(picture)
            screens.finish(end.time_s)
            memory.known = screens.known
            part.channels.append("writing")
        self._gather([picture, end], [channel for channel in channels if channel != "writing"], part)
        return part

    def _chosen(self, frame: Encoded, memory: _Memory, part: Part) -> Picture | None:
        from hatesift.encoders.video.frames import Shown

        limits = self._recipe.limits
        limits = limits.model_copy(update={"max_pixels": min(limits.max_pixels, _FRAME_PIXELS)})
        # A client's times may leap or go back, and the chooser's may not.
        memory.clock_s += min(max(frame.time_s - memory.time_s, 0), WINDOW_S)
        memory.time_s, chosen = frame.time_s, None
        for piece in self._worker.run(limits.stall_s, _decode_frame, frame.data, limits):
            if isinstance(piece, Damage):
                part.mark_partial(piece.note)
            elif isinstance(piece, Picture):
                chosen = next(memory.chooser.look(Shown(piece, memory.clock_s, memory.clock_s)))
        return replace(chosen, time_s=frame.time_s) if isinstance(chosen, Picture) else None


def _decode_frame(data: bytes, limits: Limits) -> Iterator[Piece]:
    from hatesift.encoders.image.pictures import open_picture, still

    if open_picture(io.BytesIO(data), limits) is None:
        raise InputError("The frame is not a picture in a format that we read.")
    yield from still(io.BytesIO(data), limits)
