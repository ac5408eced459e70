"""Turns chosen frames into the image encoder's vectors, or into other models' scores."""

from collections.abc import Sequence
from typing import Literal, Protocol

import numpy as np
from PIL import Image

from hatesift.core.reading import WINDOW_S, Part, Signal
from hatesift.encoders.pieces import Picture, Unchanged

_BATCH = 8


class Viewer(Protocol):
    def embed(self, images: Sequence[Image.Image]) -> np.ndarray:
        """Maps RGB pictures to [pictures, features], or to [pictures, regions, features]."""


class Scenes:
    """Adds one picture track to a part: as `pixels`, a signal for each picture; otherwise one for each window."""

    def __init__(self, encoder: Viewer, sense: Literal["pixels", "frames", "seen"], part: Part) -> None:
        self._encoder, self._sense, self._part = encoder, sense, part
        self._waiting: list[Image.Image] = []
        self._vectors: list[np.ndarray] = []
        self._shown: list[tuple[float | None, int]] = []  # When, and which vector.

    def add(self, piece: Picture | Unchanged) -> None:
        if isinstance(piece, Picture):
            self._waiting.append(Image.fromarray(piece.rgb))
        elif self._sense != "frames":
            return
        self._shown.append((piece.time_s, len(self._vectors) + len(self._waiting) - 1))
        if len(self._waiting) == _BATCH:
            self._embed()

    def finish(self, end_s: float) -> None:
        self._embed()
        groups: dict[float | None, list[np.ndarray]] = {}
        for time_s, index in self._shown:
            start_s = time_s // WINDOW_S * WINDOW_S if time_s and self._sense != "pixels" else time_s
            groups.setdefault(start_s, []).append(self._vectors[index])
        ends = [*list(groups)[1:], end_s]
        for (start_s, vectors), next_s in zip(groups.items(), ends, strict=False):
            interval = None if start_s is None else (round(start_s, 2), round(max(start_s, next_s or 0), 2))
            self._part.signals.append(Signal(self._sense, np.vstack(vectors), interval))

    def _embed(self) -> None:
        if self._waiting:
            self._vectors += list(self._encoder.embed(self._waiting).astype(np.float16))
            self._waiting = []
