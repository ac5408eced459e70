"""A picture's writing: its lines in reading order, and whether any could not be read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hatesift.core.reading import Box, Interval, Line, Passage
from hatesift.core.sections.media import WritingSettings
from hatesift.encoders.image.ocr import Guess, Ocr, Region
from hatesift.encoders.image.tesseract import Tesseract
from hatesift.encoders.pieces import Picture

# A squat region is more often a pattern than a word, so it must be read more surely.
_MIN_SCORE, _MIN_SQUAT_SCORE = 0.5, 0.8
# Legible Latin has over two sure characters for each line height of length, and Chinese over one.
_SPARSE = 0.5
_LONG_GAP = 4.0
_LEGIBLE_PX = 16


@dataclass(slots=True)
class Written:
    """One line. `unread` means that it looks like writing, of which `text` holds little or nothing."""

    region: Region
    text: str
    unread: bool = False


class WritingReader:
    def __init__(self, settings: WritingSettings, threads: int, timeout_s: float) -> None:
        self.ocr = Ocr(threads)
        self._tesseract = Tesseract(settings.tesseract, timeout_s)

    def read(self, rgb: np.ndarray, regions: Sequence[Region]) -> list[Written]:
        lines = [self._read_line(rgb, region) for region in regions]
        unread = [line for line in lines if line.unread and line.region.sides[0] >= _LEGIBLE_PX * 0.75]
        for line, text in zip(unread, self._tesseract.read([line.region.crop(rgb) for line in unread]), strict=True):
            if text:
                # In a line of two scripts, each engine has read its own.
                line.text, line.unread = f"{line.text} {text}".strip(), False
        return lines

    def _read_line(self, rgb: np.ndarray, region: Region) -> Written:
        crop = region.crop(rgb)
        guess = self.ocr.recognise(crop)
        thickness, length = region.sides
        squat = length < 2.5 * thickness
        if squat and thickness > 0.45 * min(rgb.shape[:2]) and guess.score < 0.9:
            # Given a photograph with no writing, the detector often offers the whole of it.
            return Written(region, "")
        if guess.score < 0.8 and thickness >= _LEGIBLE_PX and not squat:
            # Trying doubtful lines upside down is cheaper than a classifier on every line.
            turned = self.ocr.recognise(np.ascontiguousarray(crop[::-1, ::-1]))
            if turned.score > 0.9 and turned.sure_per_length > 2 * _SPARSE:
                guess = turned
        unread = _looks_unread(region, guess)
        noise = guess.score < (_MIN_SQUAT_SCORE if squat else _MIN_SCORE) or (
            unread and guess.sure_per_length < _SPARSE
        )
        return Written(region, "" if noise else guess.text, unread)

    def note(self, lines: Sequence[Written], rgb: np.ndarray) -> str | None:
        """Why the reading is partial, if it is. A watermark or a blurred logo does not make it so."""
        read = [line.region for line in lines if line.text and not line.unread]
        usual_px = float(np.median([region.sides[0] for region in read])) if read else 0
        prominent_px = max(_LEGIBLE_PX, min(0.05 * min(rgb.shape[:2]), 0.7 * usual_px))
        unread = [line.region for line in lines if line.unread]
        # A short one counts only where nothing else was read.
        unread = [region for region in unread if region.sides[1] >= 3 * region.sides[0] or not read]
        prominent = any(region.sides[0] >= prominent_px for region in unread)
        most = sum(_area(region) for region in unread if region.score >= 0.7) > sum(map(_area, read))
        if not (prominent or most):
            return None
        return f"Some writing could not be read: the reader may lack its script. {self._tesseract.advice()}"


def _area(region: Region) -> float:
    return region.sides[0] * region.sides[1]


def _looks_unread(region: Region, guess: Guess) -> bool:
    thickness, length = region.sides
    is_writing = region.score >= (0.6 if length >= 3 * thickness else 0.75) and length >= 1.2 * thickness
    return is_writing and (guess.sure_per_length < _SPARSE or guess.longest_gap > _LONG_GAP)


def passage(lines: Sequence[Written], picture: Picture, time_s: Interval | None = None) -> Passage:
    height, width = picture.rgb.shape[:2]
    across, down = picture.displayed[0] / width, picture.displayed[1] / height
    ordered = reading_order([line for line in lines if line.text])
    result, start = Passage("writing", " ".join(line.text for line in ordered)), 0
    for line in ordered:
        left, top, right, bottom = line.region.box
        box = round(left * across), round(top * down), round(right * across), round(bottom * down)
        result.lines.append(Line((start, start + len(line.text)), box, time_s))
        start += len(line.text) + 1
    return result


def reading_order(lines: Sequence[Written]) -> list[Written]:
    """Row by row, except that a block such as one panel's caption is finished before its neighbour starts."""
    rows: list[list[tuple[Box, Written]]] = []
    for box, line in sorted(((line.region.box, line) for line in lines), key=lambda pair: pair[0][1] + pair[0][3]):
        if rows and _same_row(rows[-1][0][0], box):
            rows[-1].append((box, line))
        else:
            rows.append([(box, line)])
    blocks: list[list[tuple[Box, Written]]] = []
    for row in rows:
        for box, line in sorted(row, key=lambda pair: pair[0][0]):
            nearby = (block for block in reversed(blocks[-50:]) if any(_follows(last, box) for last, _ in block[-4:]))
            if (block := next(nearby, None)) is None:
                blocks.append(block := [])
            block.append((box, line))
    return [line for block in blocks for _, line in block]


def _height(one: Box, other: Box) -> int:
    return min(one[3] - one[1], other[3] - other[1])


def _same_row(one: Box, other: Box) -> bool:
    return abs(one[1] + one[3] - other[1] - other[3]) < _height(one, other)


def _follows(last: Box, box: Box) -> bool:
    if _same_row(last, box):
        return box[0] - last[2] < _height(last, box)
    return box[0] < last[2] and last[0] < box[2] and box[1] - last[3] < 0.7 * _height(last, box)
