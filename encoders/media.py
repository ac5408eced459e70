"""The one way in for pictures, sound and video: bytes in, a `Part` out.

A child process decodes, and streams pieces to this one, where the models are. Models and the libraries behind them
are loaded when a file first needs them.
"""

import logging
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from copy import deepcopy
from typing import Any

from hatesift.core.errors import HatesiftError, InputError
from hatesift.core.post import Media
from hatesift.core.reading import CHANNELS_OF, Channel, Part, failed
from hatesift.core.recipe import Recipe
from hatesift.core.sections.media import VideoSettings
from hatesift.encoders import hub
from hatesift.encoders.channels import READERS, SIGHTS, SOUNDS, Follower
from hatesift.encoders.handover import Decoded
from hatesift.encoders.lanes import Lanes
from hatesift.encoders.pieces import Damage, Picture, Piece, Request, Sound, TrackEnd, Unchanged
from hatesift.encoders.sources import LargeFile, Loaded, content_hash, load
from hatesift.encoders.worker import Worker

__all__ = ["LargeFile", "Loaded", "MediaReader", "content_hash", "load"]

_WORDS: tuple[Channel, ...] = ("writing", "speech")
ANIMATION_EVERY_S = 1.0


class MediaReader:
    def __init__(self, recipe: Recipe, threads: int) -> None:
        self._recipe, self._threads = recipe, threads
        self._worker = Worker("hatesift.encoders.decode")
        self._models: dict[Any, Any] = {}
        self._lock = threading.Lock()

    def warm(self, modality: Media) -> None:
        """Loads a modality's models now, fetching and converting them if need be."""
        with self._lock:
            child = self._worker.start()
            for channel in self._recipe.channels(modality):
                self._model(channel)
            child.wait_until_ready()

    def read(self, modality: Media, item: str | Loaded | Decoded, channels: Sequence[Channel] | None = None) -> Part:
        """A fault of the item gives a `failed` or `partial` part. One of ours, such as a missing model, is raised."""
        wanted = self._wanted(modality, channels)
        if isinstance(item, Decoded):
            rest: list[Channel] = [channel for channel in wanted if channel != "writing"]
            with self._lock:
                part = self._attempt(item.pieces, rest, deepcopy(item.part))
        else:
            with self._lock, closing(self._pieces(modality, item, wanted)) as pieces:
                part = self._attempt(pieces, wanted, Part(modality))
        if part.status == "failed":
            return part
        if not part.channels and part.status == "partial":
            return failed(modality, "The file is damaged, and nothing in it could be decoded.")
        if not part.channels and wanted and modality != "video":
            return failed(modality, f"The file holds no {'picture' if modality == 'image' else 'sound'}.")
        part.channels = [channel for channel in wanted if channel in part.channels]
        part.passages.sort(key=lambda passage: passage.source != "writing")
        return part

    def decode(
        self, modality: Media, item: str | Loaded, room: int, channels: Sequence[Channel] | None = None
    ) -> Decoded | None:
        """The half of `read` that needs no GPU. None if what is left for the other half passes `room` bytes."""
        wanted = self._wanted(modality, channels)
        decoded = Decoded(Part(modality), wanted)
        with self._lock, closing(self._pieces(modality, item, wanted)) as pieces:
            kept = decoded.keeping(pieces, self._side(wanted), room)
            decoded.part = self._attempt(kept, ["writing"] if "writing" in wanted else [], decoded.part)
        if decoded.part.status == "failed":
            return Decoded(decoded.part, wanted)
        return decoded if decoded.size <= room else None

    def close(self) -> None:
        with self._lock:
            self._worker.close()
            self._models.clear()

    def _wanted(self, modality: Media, channels: Sequence[Channel] | None) -> list[Channel]:
        """Words are read wherever they turn out to be: a video sent as an image still has its speech heard."""
        asked = [each for each in self._recipe.channels(modality) if channels is None or each in channels]
        if not any(channel in _WORDS for channel in asked):
            return asked
        return asked + [each for each in _WORDS if each not in CHANNELS_OF[modality] and self._recipe.settings_of(each)]

    def _request(self, modality: Media, wanted: list[Channel]) -> Request:
        every_s = self._every_s(modality) if any(channel in wanted for channel in SIGHTS) else None
        sound = any(channel in wanted for channel in SOUNDS)
        # The models need the cores more, and a decoder's threads waste a fifth of what they take.
        threads = max(1, self._threads // 2)
        return Request(self._recipe.limits, threads, "writing" in wanted, every_s, sound, modality != "audio")

    def _every_s(self, modality: Media) -> float:
        """How often a moving picture is looked at."""
        return (self._recipe.video or VideoSettings()).every_s if modality == "video" else ANIMATION_EVERY_S

    def _side(self, wanted: list[Channel]) -> tuple[int, int] | None:
        """The size at which pictures are encoded, unless other models want them whole."""
        sights = [channel for channel in wanted if channel in SIGHTS]
        if not sights or "seen" in sights:
            return None
        if (key := ("side", sights[0])) not in self._models:
            from hatesift.encoders.image.pixels import input_size

            settings: Any = self._recipe.settings_of(sights[0])
            self._models[key] = input_size(hub.fetch(settings))
        return self._models[key]

    def _pieces(self, modality: Media, item: str | Loaded, wanted: list[Channel]) -> Generator[Piece]:
        limits = self._recipe.limits
        yield from self._worker.run(
            limits.stall_s, decode_in_child, load(item, limits), self._request(modality, wanted)
        )

    def _attempt(self, pieces: Iterable[Piece], wanted: list[Channel], part: Part) -> Part:
        try:
            self._gather(pieces, wanted, part)
        except InputError as error:
            return failed(part.modality, str(error))
        except HatesiftError:
            raise
        except Exception as error:
            # One odd file that trips a model must not end a job of a million.
            logging.getLogger(__name__).exception("A model failed on one %s item.", part.modality)
            return failed(part.modality, f"A model failed on this file ({type(error).__name__}).")
        return part

    def _gather(self, pieces: Iterable[Piece], wanted: list[Channel], part: Part) -> None:
        following: dict[Channel, Follower] = {}
        # Each follower has a part of its own, so that the result does not depend on which was the quicker.
        found: list[Part] = []
        with Lanes(self._threads > 1 and len(wanted) > 1) as lanes:
            for piece in pieces:
                if isinstance(piece, Damage):
                    part.mark_partial(piece.note)
                elif isinstance(piece, TrackEnd):
                    for channel, follower in following.items():
                        lanes.run(channel, follower.finish, piece.time_s)
                    part.channels += following
                    following = {}
                for channel in (each for each in _channels_for(piece) if each in wanted):
                    if channel not in following:
                        found.append(Part(part.modality))
                        following[channel] = READERS[channel].follow(self._model(channel), found[-1], self._recipe)
                    lanes.run(channel, following[channel].add, piece)
        for each in found:
            part.take(each)

    def _model(self, channel: Channel) -> Any:
        settings: Any = self._recipe.settings_of(channel)
        key: Any = channel
        if channel in ("pixels", "frames"):
            # Pictures and frames share their backbone where it is the same.
            key = settings.backbone, settings.revision, settings.precision, settings.grid if channel == "pixels" else 1
        if key not in self._models:
            try:
                self._models[key] = READERS[channel].load(settings, self._threads, self._recipe)
            except Exception as error:
                # Not an InputError, which would be put down to the item.
                raise HatesiftError(f"The model for {channel} could not be loaded. {error}") from error
        return self._models[key]


def _channels_for(piece: Piece) -> Iterator[Channel]:
    if isinstance(piece, Sound):
        yield from SOUNDS
    if isinstance(piece, Picture) and piece.for_writing:
        yield "writing"
    if isinstance(piece, Unchanged) or (isinstance(piece, Picture) and piece.for_encoder):
        yield from SIGHTS


def decode_in_child(loaded: Loaded, request: Request) -> Iterator[Piece]:
    # The child is sent this function by name, so that the decoders are imported there and not here.
    from hatesift.encoders.decode import decode

    return decode(loaded, request)
