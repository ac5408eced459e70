"""Follows the writing through a video: one passage for each distinct screen of text."""

import cv2
import numpy as np

from hatesift.core.reading import Box, Part, Passage
from hatesift.encoders.image.writing import WritingReader, Written, passage
from hatesift.encoders.pieces import Picture

_LINGERS_S = 0.9
_FEW_LOOKS = 8
_ALIKE = 0.85
# The last frame's lines, and their pixels when read.
Known = list[tuple[Written, np.ndarray]]


class Screens:
    """Adds one picture track's writing to a part. A still picture is a track of one frame, without a time."""

    def __init__(self, reader: WritingReader, part: Part, known: Known | None = None) -> None:
        self._reader, self._part = reader, part
        self.known = known or []
        self._seen: set[str] = set()
        self._showing: tuple[str, Passage | None] = "", None
        self._looks = 0
        self._doubt: tuple[str, float] | None = None  # Why the present screen is partly unread, and since when.
        self._passing_doubt: str | None = None

    def add(self, picture: Picture) -> None:
        rgb, time_s = picture.rgb, picture.time_s
        lines = self._read(rgb, brief=time_s is not None)
        self._looks += 1
        self._advance(time_s or 0)
        note = self._reader.note(lines, rgb)
        self._doubt = (self._doubt or (note, time_s or 0)) if note else None
        self._passing_doubt = note or self._passing_doubt
        if time_s is not None:
            # Over thousands of frames, leaves and window frames are bound to look like a letter or two.
            lines = [line for line in lines if len(line.text) > 1 or line.region.score > 0.8]
        found = passage(lines, picture, None if time_s is None else (round(time_s, 2),) * 2)
        key = "".join(found.text.casefold().split())
        if key != self._showing[0]:
            new = bool(key) and key not in self._seen
            self._showing = key, found if new else None
            if new:
                self._seen.add(key)
                self._part.passages.append(found)

    def finish(self, end_s: float) -> None:
        self._advance(end_s)
        if self._passing_doubt and self._looks <= _FEW_LOOKS:
            self._part.mark_partial(self._passing_doubt)

    def _advance(self, time_s: float) -> None:
        """The present screen has lasted until now."""
        for line in self._showing[1].lines if self._showing[1] else ():
            line.time_s = line.time_s and (line.time_s[0], round(time_s, 2))
        if self._doubt and time_s - self._doubt[1] >= _LINGERS_S:
            self._part.mark_partial(self._doubt[0])

    def _read(self, rgb: np.ndarray, brief: bool) -> list[Written]:
        """Reads only the lines that have changed."""
        kept = [(line, patch) for line, patch in self.known if _same(patch, _patch(rgb, line.region.box))]
        reused, new = {}, []
        for region in self._reader.ocr.find(rgb, brief, [line.region for line, _ in kept if line.text]):
            match = next((pair for pair in kept if _same_place(pair[0].region.box, region.box)), None)
            if match:
                reused[id(match[0])] = match
            else:
                new.append(region)
        read = [(line, _patch(rgb, line.region.box).copy()) for line in self._reader.read(rgb, new)]
        self.known = [*reused.values(), *read]
        return [line for line, _ in self.known]


def _patch(rgb: np.ndarray, box: Box) -> np.ndarray:
    return rgb[box[1] : box[3], box[0] : box[2]]


def _same(one: np.ndarray, other: np.ndarray) -> bool:
    if one.shape != other.shape or not one.size:
        return False
    difference = cv2.absdiff(one, other)
    if int((difference > 48).sum()) < 12:
        return True
    # The scene may have moved behind a caption. Then there is change all along it, and each letter's strokes stay.
    letters = np.arange(0, one.shape[1], max(1, len(one) // 2))
    if np.mean(np.maximum.reduceat(difference.max((0, 2)), letters) > 12) < 0.5:
        return False
    old, new = (cv2.Laplacian(each, cv2.CV_32F, ksize=3) for each in (one, other))
    own, theirs, shared = (np.add.reduceat(each.sum((0, 2)), letters) for each in (old * old, new * new, old * new))
    written = np.maximum(own, theirs) > 0.02 * np.median(own)
    return bool(np.all(shared[written] > _ALIKE * np.sqrt(own[written] * theirs[written])))


def _same_place(one: Box, other: Box) -> bool:
    return max(abs(a - b) for a, b in zip(one, other, strict=True)) <= min(one[3] - one[1], one[2] - one[0]) / 3
