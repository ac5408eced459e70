"""Reads lines in scripts that the default engine lacks, where Tesseract is installed."""

import io
import os
import shutil
import subprocess
from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np
from PIL import Image, ImageOps

_HEIGHT = 64
_MIN_CONFIDENCE = 70


class Tesseract:
    def __init__(self, languages: Sequence[str], timeout_s: float) -> None:
        self._wanted = languages
        self._timeout_s = timeout_s

    @cached_property
    def languages(self) -> list[str]:
        """Those asked for that are installed."""
        installed = self._call("--list-langs").split() if self._wanted and shutil.which("tesseract") else []
        return [language for language in self._wanted if language in installed]

    def advice(self) -> str:
        if missing := [language for language in self._wanted if language not in self.languages]:
            packages = " ".join(f"tesseract-ocr-{language.replace('_', '-')}" for language in missing)
            return f"To read {', '.join(missing)}, install Tesseract (on Debian: apt install {packages})."
        return "For another script, install its Tesseract language and add it to writing.tesseract."

    def read(self, crops: Sequence[np.ndarray]) -> list[str]:
        """Each line's words, or "" where Tesseract is unsure. One call reads all, since starting it is the cost."""
        if not crops or not self.languages:
            return [""] * len(crops)
        first, *rest = map(_page, crops)
        pages = io.BytesIO()
        first.save(pages, "TIFF", save_all=True, append_images=rest)
        table = self._call(
            "stdin", "stdout", "-l", "+".join(self.languages), "--psm", "7", "tsv", data=pages.getvalue()
        )
        words: list[list[tuple[str, float]]] = [[] for _ in crops]
        for row in table.splitlines()[1:]:
            cells = row.split("\t")
            if len(cells) == 12 and cells[11].strip():
                words[int(cells[1]) - 1].append((cells[11], float(cells[10])))
        return [_if_sure(line) for line in words]

    def _call(self, *arguments: str, data: bytes = b"") -> str:
        """Tesseract's output. A failure gives none, which leaves the lines reported as unread."""
        environment = {**os.environ, "OMP_THREAD_LIMIT": "1"}
        try:
            done = subprocess.run(
                ["tesseract", *arguments], input=data, capture_output=True, timeout=self._timeout_s, env=environment
            )
        except subprocess.TimeoutExpired:
            return ""
        return done.stdout.decode(errors="replace")


def _page(crop: np.ndarray) -> Image.Image:
    """Dark on light with a margin, as Tesseract expects."""
    width = max(1, min(8000, round(_HEIGHT * crop.shape[1] / crop.shape[0])))
    grey = cv2.resize(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), (width, _HEIGHT), interpolation=cv2.INTER_CUBIC)
    if np.median(grey) < grey.mean():
        grey = 255 - grey
    return ImageOps.expand(Image.fromarray(grey), 12, int(np.median(grey)))


def _if_sure(words: list[tuple[str, float]]) -> str:
    letters = sum(len(word) for word, _ in words)
    confidence = sum(len(word) * confidence for word, confidence in words) / max(letters, 1)
    return " ".join(word for word, _ in words) if confidence >= _MIN_CONFIDENCE and letters > 2 else ""
