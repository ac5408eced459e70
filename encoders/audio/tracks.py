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

    def __init__(self, frame: av.AudioFrame, start_s: float) -> None:
        self.form = _form(frame)
        self.end_s = self._sent_s = start_s
        self._channels = frame.layout.nb_channels
        self._resampler = av.AudioResampler("flt", frame.layout, SAMPLE_RATE, frame_size=_BLOCK_S * SAMPLE_RATE)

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


def sound(loaded: Loaded, track: Track, origin_s: float, limits: Limits) -> Iterator[Piece]:
    run: _Run | None = None
    with open_container(loaded) as container:
        for frame in decoded(container, track):
            if isinstance(frame, Damage):
                yield frame
                continue
            expected_s = run.end_s if run else 0.0
            time_s = max(expected_s, (frame.time or 0) - origin_s)
            if run is None or run.form != _form(frame) or time_s > expected_s + _GAP_S:
                yield from run.add(None) if run else ()
                run = _Run(frame, time_s)
            yield from run.add(frame)
            check_length(run.end_s, 0, limits)
    if run:
        yield from run.add(None)
        yield TrackEnd(run.end_s)
