"""Finds lines of writing and reads them, with RapidOCR's two networks on ONNX Runtime."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import product

import cv2
import numpy as np
import onnxruntime
from rapidocr.ch_ppocr_det.utils import DBPostProcess
from rapidocr.utils.process_img import get_rotate_crop_image

from hatesift.core.reading import Box

# Lines are sought at a size between these, measured as the side of a square of the same area. Small memes read best
# when enlarged a little; enlarging them to RapidOCR's 736 is five times the work and finds fewer words.
_SMALLEST, _LARGEST = 320, 640
_SMALL_LINE_PX = 18
_TILE, _MARGIN = 1024, 64
_HEIGHT, _MAX_WIDTH = 48, 9600
_SURE = 0.8


@dataclass(slots=True)
class Region:
    """A place where the detector sees a line."""

    corners: np.ndarray  # [4, 2], clockwise from the top left
    score: float

    @property
    def box(self) -> Box:
        (left, top), (right, bottom) = self.corners.min(axis=0), self.corners.max(axis=0)
        return int(left), int(top), int(right), int(bottom)

    @property
    def sides(self) -> list[float]:
        """The line's thickness and its length, whichever way it runs."""
        return sorted(float(np.linalg.norm(self.corners[0] - self.corners[other])) for other in (1, 3))

    def holds(self, other: Region) -> bool:
        """Whether the other's middle lies in this region."""
        return cv2.pointPolygonTest(self.corners, other.corners.mean(axis=0).tolist(), False) >= 0

    def crop(self, rgb: np.ndarray) -> np.ndarray:
        return get_rotate_crop_image(rgb, self.corners)


@dataclass(slots=True)
class Guess:
    """What the recogniser makes of a line. Lengths are in multiples of the line's height."""

    text: str
    score: float
    # The score alone cannot tell an unknown script, which is read, confidently, as blanks.
    sure_per_length: float
    longest_gap: float


class Ocr:
    def __init__(self, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # Shapes seldom repeat, and a spinning pool would take the cores from whichever model runs next.
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._detector, self._recogniser = (
            onnxruntime.InferenceSession(
                str(files("rapidocr") / "models" / f"PP-OCRv6_{name}_small.onnx"), options, ["CPUExecutionProvider"]
            )
            for name in ("det", "rec")
        )
        alphabet = self._recogniser.get_modelmeta().custom_metadata_map["character"].splitlines()
        self._alphabet = ["", *alphabet, " "]
        self._outline = DBPostProcess(box_thresh=0.5, max_candidates=20_000, unclip_ratio=1.6, use_dilation=True)

    def find(self, rgb: np.ndarray, brief: bool = False, known: Sequence[Region] = ()) -> list[Region]:
        """`brief` suits a video's frames, which are many, with large writing. `known` lines need no closer look."""
        largest, least = (_SMALLEST, 0.3) if brief else (_LARGEST, 0.4)
        side = (rgb.shape[0] * rgb.shape[1]) ** 0.5
        scale = min(3, _SMALLEST / side) if side < _SMALLEST else min(1, max(least, largest / side))
        regions, heat = self._find_at(rgb, scale)
        if scale >= 0.8:
            return regions
        # Small print shows at this scale only as a faint or broken trace. Each trace gets a closer look.
        clear = [region for region in regions if region.sides[0] * scale >= _SMALL_LINE_PX]
        found = list(clear)
        news = _traces(heat, [*clear, *known], rgb.shape[:2])
        for left, top, right, bottom in _traces(heat, clear, rgb.shape[:2]) if known else news:
            # A known line that has grown is looked at whole.
            if not any(left <= box[0] < right and top <= box[1] < bottom for box in news):
                continue
            for region in self._find_at(rgb[top:bottom, left:right], min(1, 2.5 * scale))[0]:
                region.corners += (left, top)
                if not any(other.holds(region) for other in found):
                    found.append(region)
        for rest in (known, regions):
            found += [line for line in rest if not any(each.holds(line) or line.holds(each) for each in found)]
        return found

    def _find_at(self, rgb: np.ndarray, scale: float) -> tuple[list[Region], np.ndarray]:
        height, width = (max(32, round(side * scale / 32) * 32) for side in rgb.shape[:2])
        scaled = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA if scale < 0.7 else cv2.INTER_LINEAR)
        # Tiles bound the memory. Their maps are joined before lines are outlined, so no line is cut or found twice.
        heat = np.empty((height, width), np.float32)
        for top, left in product(range(0, height, _TILE), range(0, width, _TILE)):
            above, before = min(top, _MARGIN), min(left, _MARGIN)
            tile = scaled[top - above : top + _TILE + _MARGIN, left - before : left + _TILE + _MARGIN]
            seen = _run(self._detector, tile)[0]
            heat[top : top + _TILE, left : left + _TILE] = seen[above : above + _TILE, before : before + _TILE]
        corners, scores = self._outline(heat[None, None], rgb.shape[:2])
        return [Region(*pair) for pair in zip(corners, scores, strict=True)], heat

    def recognise(self, crop: np.ndarray) -> Guess:
        """One line at a time, at its own width: padding lines to a common width is most of a batch's cost."""
        width = int(np.clip(_HEIGHT * crop.shape[1] / crop.shape[0], 16, _MAX_WIDTH))
        how = cv2.INTER_AREA if crop.shape[0] > 2 * _HEIGHT else cv2.INTER_CUBIC
        steps = _run(self._recogniser, cv2.resize(crop, (width, _HEIGHT), interpolation=how))
        best = steps.argmax(axis=1)
        odds = steps[np.arange(len(best)), best]
        kept = (best != 0) & (np.diff(best, prepend=0) != 0)
        letters = kept & (best != len(self._alphabet) - 1)
        sure = np.flatnonzero(letters & (odds > _SURE))
        length = width / _HEIGHT
        return Guess(
            text=" ".join("".join(self._alphabet[index] for index in best[kept]).split()),
            score=float(odds[letters].mean()) if letters.any() else 0.0,
            sure_per_length=len(sure) / length,
            longest_gap=float(np.diff([0, *sure, len(best)]).max()) * length / len(best),
        )


def _traces(heat: np.ndarray, explained: list[Region], shape: tuple[int, ...]) -> list[Box]:
    """Boxes, in the picture's pixels, around what the detector saw outside the `explained` regions."""
    to_picture = np.array([shape[1] / heat.shape[1], shape[0] / heat.shape[0]])
    mask = (heat > 0.3).astype(np.uint8)
    for region in explained:
        cv2.fillConvexPoly(mask, (region.corners / to_picture).round().astype(np.int32), 0)
    _, _, blobs, _ = cv2.connectedComponentsWithStats(cv2.dilate(mask, np.ones((33, 97), np.uint8)))
    corners = np.hstack([blobs[1:, :2], blobs[1:, :2] + blobs[1:, 2:4]]) * np.tile(to_picture, 2)
    return [tuple(box) for box in corners.round().astype(int).tolist()]


def _run(session: onnxruntime.InferenceSession, rgb: np.ndarray) -> np.ndarray:
    bgr = np.ascontiguousarray(rgb.transpose(2, 0, 1)[None, ::-1], np.float32)
    return session.run(None, {"x": bgr / 127.5 - 1})[0][0]
