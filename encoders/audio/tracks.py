"""Decodes a sound track to 16 kHz. Its channels stay apart, because a downmix can cancel a voice."""

from collections.abc import Iterator

import av
import numpy as np

from hatesift.core.limits import Limits
from hatesift.encoders.container import Track, decoded, open_container
from hatesift.encoders.pieces import SAMPLE_RATE, Damage, Piece, Sound, TrackEnd, check_length
from hatesift.encoders.sources import Loaded

_BLOCK_S = 5
_GAP_S = 0.5


class _Run:
    """Frames of one form that follow on from one another."""

    def __init__(self, frame: av.AudioFrame, start_s: float, block_s: float) -> None:
        self.form = _form(frame)
        self.end_s = self._sent_s = start_s
        self._channels = frame.layout.nb_channels
        self._resampler = av.AudioResampler("flt", frame.layout, SAMPLE_RATE, frame_size=round(block_s * SAMPLE_RATE))

    def add(self, frame: av.AudioFrame | None) -> Iterator[Sound]:
        """None ends the run."""
        if frame is not None:
            self.end_s += frame.samples / frame.sample_rate
            frame.pts = None
        for block in self._resampler.resample(frame):
            samples: np.ndarray = np.nan_to_num(block.to_ndarray().reshape(-1, self._channels).T)
            # Files of floats are sometimes scaled as if they held integers.
            peak = float(np.abs(samples).max(initial=0))
            yield Sound(np.ascontiguousarray(samples / peak if peak > 4 else samples), self._sent_s)
            self._sent_s += block.samples / SAMPLE_RATE


def _form(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate


class Sounds:
    """Turns one track's frames, as they come, into blocks of sound whose times never go back."""

    def __init__(self, block_s: float = _BLOCK_S, start_s: float = 0.0) -> None:
        self.end_s, self._block_s = start_s, block_s
        self._run: _Run | None = None

    def add(self, frame: av.AudioFrame, time_s: float) -> Iterator[Sound]:
        if self._run is None or self._run.form != _form(frame) or time_s > self.end_s + _GAP_S:
            yield from self.finish()
            self._run = _Run(frame, max(self.end_s, time_s), self._block_s)
        yield from self._run.add(frame)
        self.end_s = self._run.end_s

    def add_pcm(self, data: bytes, floats: bool, channels: int, rate: int, time_s: float) -> Iterator[Sound]:
        """`data` holds whole samples, interleaved and little-endian."""
        values = np.frombuffer(data, "<f4" if floats else "<i2")[None]
        values = np.nan_to_num(values, posinf=0, neginf=0) if floats else values.copy()
        frame = av.AudioFrame.from_ndarray(values, "flt" if floats else "s16", f"{channels}c")
        frame.sample_rate = rate
        return self.add(frame, time_s)

    def finish(self) -> Iterator[Sound]:
        run, self._run = self._run, None
        yield from run.add(None) if run else ()


def sound(loaded: Loaded, track: Track, origin_s: float, limits: Limits) -> Iterator[Piece]:
    sounds, heard = Sounds(), False
    with open_container(loaded) as container:
        for frame in decoded(container, track):
            if isinstance(frame, Damage):
                yield frame
                continue
            heard = True
            yield from sounds.add(frame, (frame.time or 0) - origin_s)
            check_length(sounds.end_s, 0, limits)
    if heard:
        yield from sounds.finish()
        yield TrackEnd(sounds.end_s)
