"""Heat maps: where in a picture the backbone found what pushes its vector along a gradient."""

import logging
import threading
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hatesift.core.errors import InputError
from hatesift.core.post import Item
from hatesift.core.reading import Box
from hatesift.core.recipe import Recipe
from hatesift.encoders.media import ANIMATION_EVERY_S, decode_in_child, load
from hatesift.encoders.pieces import Picture, Request
from hatesift.encoders.worker import Worker

if TYPE_CHECKING:
    from hatesift.encoders.image.grad_cam import GradCam

# Cells this hot, beside the hottest, belong to its region.
_HOT = 0.5


class Gradient(NamedTuple):
    start_s: float | None  # Which picture of an animation. None for a still.
    values: np.ndarray


class Heat(NamedTuple):
    start_s: float | None
    grid: list[list[float]]
    box: Box


class HeatMaps(NamedTuple):
    maps: list[Heat]
    note: str | None = None  # Why some are missing.


class HeatMapper:
    """Costs nothing until it is used. It then loads the backbone in torch, and starts a child process to decode."""

    def __init__(self, recipe: Recipe, threads: int) -> None:
        self._recipe, self._threads = recipe, threads
        self._worker, self._lock = Worker("hatesift.encoders.decode"), threading.Lock()

    @cached_property
    def _cam(self) -> GradCam:
        from hatesift.encoders.image.grad_cam import GradCam

        assert self._recipe.image
        return GradCam(self._recipe.image)

    def __call__(self, item: Item, gradients: Sequence[Gradient]) -> HeatMaps:
        """A picture in which nothing pushes that way has no map."""
        maps, wanted, limits = [], dict(gradients), self._recipe.limits
        request = Request(limits, self._threads, False, ANIMATION_EVERY_S, sound=False, cover_art=True)
        try:
            with (
                self._lock,
                closing(self._worker.run(limits.stall_s, decode_in_child, load(item, limits), request)) as pieces,
            ):
                for piece in (each for each in pieces if isinstance(each, Picture)):
                    start_s = None if piece.time_s is None else round(piece.time_s, 2)
                    if start_s in wanted and (heat := self._cam(piece.rgb, wanted.pop(start_s))).any():
                        heat = heat.astype(float) / heat.max()
                        maps.append(Heat(start_s, heat.round(2).tolist(), hottest_box(heat, piece.displayed)))
                    # A still is read to its end, which keeps the child for the next one.
                    if not wanted and start_s is not None:
                        break
        except InputError as error:
            return HeatMaps(maps, f"No heat map: {error}")
        except Exception as error:
            logging.getLogger(__name__).exception("A heat map could not be made.")
            return HeatMaps(maps, f"No heat map: the image backbone failed ({type(error).__name__}).")
        return HeatMaps(maps)

    def close(self) -> None:
        with self._lock:
            self._worker.close()


def hottest_box(heat: np.ndarray, displayed: tuple[int, int]) -> Box:
    """Around the connected hot cells that hold the most heat together."""
    from scipy import ndimage

    regions, _ = ndimage.label(heat >= _HOT * heat.max(), np.ones((3, 3)))
    rows, columns = ndimage.find_objects(regions)[np.bincount(regions.ravel(), heat.ravel())[1:].argmax()]
    (width, height), (down, across) = displayed, heat.shape
    left, top = columns.start * width // across, rows.start * height // down
    return left, top, -(-columns.stop * width // across), -(-rows.stop * height // down)
