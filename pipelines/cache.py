"""Keeps what was read from each media item, by its content and by the settings that read it."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from hatesift.core.errors import InputError
from hatesift.core.post import Media
from hatesift.core.reading import CHANNELS_OF, SOURCES, Channel, Part, failed
from hatesift.core.recipe import Recipe
from hatesift.core.storage import exists
from hatesift.encoders import runtime
from hatesift.encoders.handover import Decoded
from hatesift.encoders.media import Loaded, MediaReader, content_hash, load
from hatesift.pipelines.packing import pack, unpack
from hatesift.pipelines.shards import read_table, storage, write_table

# Part of every cache key. Raise it when the same bytes and settings would be read differently.
READER_VERSION = 2


class CachedMediaReader(MediaReader):
    """Each channel is stored apart, so that a words-only recipe reuses what a fused one read, and the reverse."""

    def __init__(self, recipe: Recipe, threads: int, on_gpu: bool | None = None) -> None:
        """`on_gpu` says where the encoders run, if that is on another node."""
        super().__init__(recipe, threads)
        self._on_gpu = runtime.has_gpu() if on_gpu is None else on_gpu
        # The content hash of each item read, and how many had to be decoded. The caller may reset them.
        self.hashes: list[str] = []
        self.decoded = 0

    def decode(
        self, modality: Media, item: str | Loaded, room: int, channels: Sequence[Channel] | None = None
    ) -> Decoded | None:
        try:
            loaded = load(item, self._recipe.limits)
        except InputError as error:
            return Decoded(failed(modality, str(error)), [])
        places = self._places(modality, content := content_hash(loaded), channels)
        missing = [channel for channel, place in places.items() if not exists(place)]
        decoded = super().decode(modality, loaded, room, missing) if missing else Decoded(Part(modality), [])
        return decoded and replace(decoded, content=content)

    def read(self, modality: Media, item: str | Loaded | Decoded, channels: Sequence[Channel] | None = None) -> Part:
        if isinstance(item, Decoded):
            if not item.content:
                return item.part
            places = self._places(modality, content := item.content, channels)
            missing = [channel for channel in places if channel in item.channels]
        else:
            try:
                item = load(item, self._recipe.limits)
            except InputError as error:
                return failed(modality, str(error))
            places = self._places(modality, content := content_hash(item), channels)
            missing = [channel for channel, place in places.items() if not exists(place)]
        self.hashes.append(content)
        found = {channel: _load(place) for channel, place in places.items() if channel not in missing}
        if missing:
            self.decoded += 1
            part = super().read(modality, item, missing)
            # The cause of a failure may pass, as when the machine was too busy to decode in time.
            if part.status == "failed":
                return part
            for channel in missing:
                found[channel] = _only(part, channel)
                _store(found[channel], places[channel])
        return _joined(modality, [found[channel] for channel in places])

    def _places(self, modality: Media, content: str, channels: Sequence[Channel] | None) -> dict[Channel, str]:
        return {each: self._place(modality, each, content) for each in channels or self._recipe.channels(modality)}

    def _place(self, modality: Media, channel: Channel, content: str) -> str:
        settings = self._recipe.settings_of(channel)
        assert settings
        # A top and a valence are used on what is read, and do not change it.
        read = settings.model_dump_json(exclude={"top": True, "models": {"__all__": {"valence"}}})
        if channel == "seen":
            read += f" {self._every_s(modality)}"
        device = channel not in SOURCES and self._on_gpu
        key = hashlib.sha256(f"{READER_VERSION} {device} {read}".encode()).hexdigest()[:12]
        return storage("features", f"{modality}-{channel}-{key}", content[:2], f"{content}.parquet")


def _store(part: Part, place: str) -> None:
    structure, arrays = pack([part])
    write_table(pa.table({"reading": [structure], "arrays": [arrays]}), place)


def _load(place: str) -> Part:
    [row] = read_table(place).to_pylist()
    return unpack(row["reading"], row["arrays"])[0]


def _only(part: Part, channel: Channel) -> Part:
    own: set[Channel] = {channel}
    if channel in SOURCES:
        # With them go words of a kind that the field did not promise, as when a video is sent as an image.
        own |= set(SOURCES) - set(CHANNELS_OF[part.modality])
    return replace(
        part,
        channels=[each for each in part.channels if each in own],
        passages=[passage for passage in part.passages if passage.source in own],
        signals=[signal for signal in part.signals if signal.sense in own],
    )


def _joined(modality: Media, pieces: list[Part]) -> Part:
    part = Part(modality)
    for piece in pieces:
        part.take(piece)
    return part
