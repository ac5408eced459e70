"""Decodes the frames of a video or an animation that are worth a glance, upright and with their true times."""

import importlib.util
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, pairwise

import av
import numpy as np
from PIL import Image

from hatesift.encoders.container import CUT_OFF, Contents, Track, decoded, open_container
from hatesift.encoders.image.pictures import as_seen, working_size
from hatesift.encoders.pieces import Damage, Picture, Request, check_length, check_pixels
from hatesift.encoders.sources import Loaded, opened

_GLANCE_S = 0.25
# A clip of so few frames, which is often a converted GIF, has every one of them looked at.
_FEW_FRAMES = 150
_SHORT_SIDE = 1080
_BATCH_BYTES = 64 * 2**20
_DECORD_CODECS = {"h264", "hevc", "vp8", "vp9", "mpeg4"}


@dataclass(slots=True)
class Shown:
    """A frame, and when it is on the screen."""

    picture: Picture
    start_s: float
    end_s: float


Glance = Shown | Damage | None


def animation_frames(image: Image.Image, request: Request) -> Iterator[Glance]:
    time_s = 0.0
    for index in count():
        try:
            image.seek(index)
            check_pixels(*image.size, request.limits)
            picture = as_seen(image)
        except EOFError:
            if index < getattr(image, "n_frames", 0):
                yield CUT_OFF
            return
        except OSError, SyntaxError, IndexError:
            yield CUT_OFF
            return
        # Browsers give 0.1 s to a frame that asks for next to none. A page of a TIFF has no time, and gets 1 s.
        duration_ms = image.info.get("duration", 100 if image.format == "GIF" else 1000)
        start_s, time_s = time_s, time_s + (duration_ms if duration_ms > 10 else 100) / 1000
        check_length(time_s, index + 1, request.limits)
        yield Shown(picture, start_s, time_s)


def video_frames(loaded: Loaded, contents: Contents, track: Track, request: Request) -> Iterable[Glance]:
    """decord samples a clip in one batch. PyAV streams what would not fit in one, and what decord refuses."""
    if first := _first_frame_for_decord(loaded, contents, track):
        import decord

        with suppress(decord.DECORDError, decord.DECORDLimitReachedError, RuntimeError, AssertionError):
            return _sampled(loaded, track, first, contents.start_s, request)
    return _streamed(loaded, track, contents.start_s, request)


def _worth_a_glance(start_s: float, end_s: float, few: bool) -> bool:
    """Whether the frame is on the screen at a tick of the clock. At any frame rate, none that lingers is missed."""
    first, last = (math.ceil(time_s / _GLANCE_S - 1e-3) for time_s in (start_s, end_s))
    return few or first < last


def _first_frame_for_decord(loaded: Loaded, contents: Contents, track: Track) -> av.VideoFrame | None:
    """None for a file that decord would refuse, fill in with repeated frames, or read only in part."""
    whole = contents.format == "mov" and not contents.damaged and len(contents.video) == 1 and not contents.cover_art
    if track.trimmed or not (whole and importlib.util.find_spec("decord")):
        return None
    with open_container(loaded) as container:
        stream = container.streams[track.index]
        if not stream.cctx or stream.cctx.name not in _DECORD_CODECS:
            return None
        first = next(decoded(container, track), None)
        if not isinstance(first, av.VideoFrame) or stream.frames != track.packets:
            return None
    # Between two batches decord goes on decoding into memory, without bound, so there can be only one.
    glances = track.packets if track.packets <= _FEW_FRAMES else track.end_s / _GLANCE_S
    return first if glances * first.width * first.height * 3 <= _BATCH_BYTES else None


def _sampled(loaded: Loaded, track: Track, first: av.VideoFrame, origin_s: float, request: Request) -> list[Shown]:
    import decord

    displayed = _displayed(first)
    width, height = working_size(*displayed, _SHORT_SIDE)
    with opened(loaded) as file:
        reader = decord.VideoReader(file, width=width, height=height, num_threads=request.threads, fault_tol=1e-9)
    starts = reader.get_frame_timestamp(np.arange(len(reader)))[:, 0].astype(float)
    starts += max(0, (first.time or 0) - origin_s) - starts[0]
    times = list(pairwise([*starts.tolist(), max(track.end_s, float(starts[-1]))]))
    few = track.packets <= _FEW_FRAMES
    wanted = [*(index for index, time_s in enumerate(times[:-1]) if _worth_a_glance(*time_s, few)), len(times) - 1]
    frames = reader.get_batch(wanted).asnumpy()
    return [Shown(Picture(rgb, displayed), *times[index]) for index, rgb in zip(wanted, frames, strict=True)]


class Glances:
    """Takes one track's frames as they come. A frame's time on the screen is known once the next is here."""

    def __init__(self, stream: av.VideoStream, request: Request, few: bool = False) -> None:
        if stream.cctx:
            stream.cctx.thread_type, stream.cctx.thread_count = "AUTO", request.threads
            stream.cctx.options = {"max_pixels": str(min(request.limits.max_pixels, 2**31 - 1))}
        self._step_s, self._few = 1 / float(stream.guessed_rate or 25), few
        self._last: av.VideoFrame | None = None
        self.time_s = 0.0

    def add(self, frame: av.VideoFrame, origin_s: float) -> Shown | None:
        """The frame before this one, if it is worth a glance."""
        last, start_s = self._last, self.time_s
        self._last, self.time_s = frame, 0 if frame.time is None else max(0, frame.time - origin_s)
        if last is None:
            return None
        if self.time_s <= start_s:
            self.time_s = start_s + self._step_s  # Joined files start their clocks again.
        return Shown(_upright(last), start_s, self.time_s) if _worth_a_glance(start_s, self.time_s, self._few) else None

    def finish(self, end_s: float = 0) -> Shown | None:
        if self._last is None:
            return None
        return Shown(_upright(self._last), self.time_s, max(end_s, self.time_s + min(self._step_s, 1)))


def _streamed(loaded: Loaded, track: Track, origin_s: float, request: Request) -> Iterator[Glance]:
    with open_container(loaded) as container:
        stream = container.streams.video[[each.index for each in container.streams.video].index(track.index)]
        glances = Glances(stream, request, few=track.packets <= _FEW_FRAMES)
        for index, frame in enumerate(decoded(container, track)):
            if isinstance(frame, Damage):
                yield frame
                continue
            if frame.is_corrupt:
                yield CUT_OFF
            yield glances.add(frame, origin_s)
            check_length(glances.time_s, index + 1, request.limits)
        yield glances.finish(track.end_s)


def _displayed(frame: av.VideoFrame) -> tuple[int, int]:
    return (frame.height, frame.width) if round(frame.rotation / 90) % 2 else (frame.width, frame.height)


def _upright(frame: av.VideoFrame) -> Picture:
    width, height = working_size(frame.width, frame.height, _SHORT_SIDE)
    rgb = frame.to_ndarray(width=width, height=height, format="rgb24")
    return Picture(np.ascontiguousarray(np.rot90(rgb, round(frame.rotation / 90))), _displayed(frame))
