"""Chooses the frames that the models see: those on which the writing or the scene may have changed."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import cv2
import numpy as np

from hatesift.core.reading import WINDOW_S
from hatesift.encoders.pieces import Piece, Request, TrackEnd, Unchanged
from hatesift.encoders.video.frames import Glance, Shown

_THUMBNAIL_AREA = 480 * 270
# Grey levels. Compression noise stays under these, and a word does not.
_DIFFERENT, _EDGE = 20, 30
_WORD_PIXELS = 6
_CUT = 25
_SHORTEST_SCENE_S = 0.5
# Where the picture never rests, writing is sought this often, which finds any that stays for a second.
_MOVING_S = 0.75
_BURST = 4


class _Thumbnail:
    def __init__(self, rgb: np.ndarray) -> None:
        small = rgb
        while small.shape[0] * small.shape[1] > 2 * _THUMBNAIL_AREA and min(small.shape[:2]) > 1:
            small = cv2.resize(small, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        self.pixels = small
        self.edges = _strongest(cv2.morphologyEx(small, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))) > _EDGE

    def compare(self, other: _Thumbnail | None) -> tuple[float, float]:
        """How many sharp pixels differ, as when writing comes or goes; and the mean difference, as at a cut."""
        if other is None or other.pixels.shape != self.pixels.shape:
            return math.inf, math.inf
        difference = _strongest(cv2.absdiff(self.pixels, other.pixels))
        sharp = (difference > _DIFFERENT) & (self.edges | other.edges)
        return int(np.count_nonzero(sharp)), cv2.mean(difference)[0]


def _strongest(rgb: np.ndarray) -> np.ndarray:
    """By colour, not by brightness: red writing on green may have the same."""
    red, green, blue = cv2.split(rgb)
    return cv2.max(cv2.max(red, green), blue)


class _ForWriting:
    def __init__(self, animation: bool) -> None:
        self._animation = animation
        self._chosen: _Thumbnail | None = None
        self._credit = float(_BURST)
        self._clock_s = 0.0

    def wants(self, shown: Shown, thumbnail: _Thumbnail, sudden: bool) -> bool:
        self._credit = min(_BURST, self._credit + (shown.end_s - self._clock_s) / _MOVING_S)
        self._clock_s = shown.end_s
        if not (self._animation or sudden or self._credit >= 1) or thumbnail.compare(self._chosen)[0] < _WORD_PIXELS:
            return False
        self._chosen, self._credit = thumbnail, max(0, self._credit - 1)
        return True


class _ForEncoder:
    def __init__(self, every_s: float, animation: bool) -> None:
        self._every_s = min(every_s, WINDOW_S)
        self._animation = animation
        self._chosen: _Thumbnail | None = None
        self._chosen_s = -math.inf
        self._ticks = 0

    def due(self, shown: Shown) -> list[float]:
        """The times, up to this frame's end, for which a frame is owed."""
        ticks, self._ticks = self._ticks, max(self._ticks, 1, math.ceil(shown.end_s / self._every_s - 1e-3))
        return [tick * self._every_s for tick in range(ticks, self._ticks)]

    def wants(self, shown: Shown, thumbnail: _Thumbnail, due: bool, cut: bool, sudden: bool) -> bool:
        new_scene = (cut or sudden) if self._animation else cut and shown.start_s - self._chosen_s >= _SHORTEST_SCENE_S
        # A frame taken at a cut a moment ago serves for this time too.
        if not (new_scene or (due and shown.end_s - self._chosen_s > self._every_s / 2)):
            return False
        sharp, mean = thumbnail.compare(self._chosen)
        if sharp < _WORD_PIXELS and mean < 2:
            return False
        self._chosen, self._chosen_s = thumbnail, shown.start_s
        return True


class Chooser:
    """Follows one picture track."""

    def __init__(self, request: Request, animation: bool) -> None:
        self._writing = _ForWriting(animation) if request.writing else None
        self._encoder = _ForEncoder(request.every_s, animation) if request.every_s else None
        self._previous: _Thumbnail | None = None
        self._usual = 0.0

    def look(self, shown: Shown) -> Iterator[Piece]:
        writing, encoder, thumbnail = self._writing, self._encoder, _Thumbnail(shown.picture.rgb)
        sharp, mean = thumbnail.compare(self._previous)
        sudden = sharp > 3 * self._usual + _WORD_PIXELS
        self._usual = 0.7 * self._usual + 0.3 * sharp if math.isfinite(sharp) else 0
        self._previous = thumbnail
        due = encoder.due(shown) if encoder else []
        for_writing = writing is not None and writing.wants(shown, thumbnail, sudden)
        for_encoder = encoder is not None and encoder.wants(shown, thumbnail, bool(due), mean > _CUT, sudden)
        chosen = replace(shown.picture, time_s=shown.start_s, for_writing=for_writing, for_encoder=for_encoder)
        yield chosen if for_writing or for_encoder else None
        # A new frame stands for the first time owed, unless that lies in a later window.
        stands_in = for_encoder and bool(due) and due[0] // WINDOW_S <= shown.start_s // WINDOW_S
        yield from map(Unchanged, due[stands_in:])


def choose(glances: Iterable[Glance], request: Request, animation: bool) -> Iterator[Piece]:
    chooser, end = Chooser(request, animation), None
    for shown in glances:
        if isinstance(shown, Shown):
            yield from chooser.look(shown)
            end = TrackEnd(shown.end_s)
        else:
            yield shown
    if end:
        yield end
