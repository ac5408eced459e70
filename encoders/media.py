"""The one way in for pictures, sound and video: bytes in, a `Part` out."""

import threading
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np

from hatesift.core.errors import InputError
from hatesift.core.post import Media
from hatesift.core.reading import Channel, Part, Signal, failed
from hatesift.core.recipe import Recipe
from hatesift.encoders.pieces import Damage, Picture, Request
from hatesift.encoders.sources import LargeFile, Loaded, content_hash, load
from hatesift.encoders.worker import Worker

__all__ = ["LargeFile", "Loaded", "MediaReader", "content_hash", "load"]


def _decode(loaded: Loaded, request: Request) -> Any:
    from hatesift.encoders.decode import decode

    return decode(loaded, request)


class MediaReader:
    def __init__(self, recipe: Recipe, threads: int) -> None:
        self._recipe, self._threads = recipe, threads
        self._worker = Worker("hatesift.encoders.decode")
        self._models: dict[Channel, Any] = {}
        self._lock = threading.Lock()

    def _model(self, channel: Channel) -> Any:
        if channel not in self._models:
            settings: Any = self._recipe.settings_of(channel)
            if channel == "writing":
                from hatesift.encoders.image.writing import WritingReader

                self._models[channel] = WritingReader(settings, self._threads, self._recipe.limits.stall_s)
            else:
                from hatesift.encoders.image.pixels import PixelEncoder

                self._models[channel] = PixelEncoder(settings, self._threads)
        return self._models[channel]

    def warm(self, modality: Media) -> None:
        with self._lock:
            self._worker.start()
            for channel in self._recipe.channels(modality):
                self._model(channel)

    def read(self, modality: Media, item: str | Loaded, channels: Sequence[Channel] | None = None) -> Part:
        from PIL import Image

        from hatesift.encoders.image.writing import passage

        limits = self._recipe.limits
        part = Part(modality, list(self._recipe.channels(modality) if channels is None else channels))
        with self._lock:
            models = {channel: self._model(channel) for channel in part.channels}
            request = Request(limits, self._threads, True, None, False, False)
            try:
                with closing(self._worker.run(limits.stall_s, _decode, load(item, limits), request)) as pieces:
                    for piece in pieces:
                        if isinstance(piece, Damage):
                            part.mark_partial(piece.note)
                        if isinstance(piece, Picture) and (reader := models.get("writing")):
                            lines = reader.read(piece.rgb, reader.ocr.find(piece.rgb))
                            if (found := passage(lines, piece)).text:
                                part.passages.append(found)
                            if note := reader.note(lines, piece.rgb):
                                part.mark_partial(note)
                        if isinstance(piece, Picture) and (encoder := models.get("pixels")):
                            values = encoder.embed([Image.fromarray(piece.rgb)])
                            part.signals.append(Signal("pixels", values.astype(np.float16)))
            except InputError as error:
                return failed(modality, str(error))
        return part

    def close(self) -> None:
        with self._lock:
            self._worker.close()
