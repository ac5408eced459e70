"""Judges posts in this process."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import partial
from itertools import islice, repeat
from typing import Any, Self

from hatesift.core import plugins
from hatesift.core.environment import cores
from hatesift.core.errors import InputError
from hatesift.core.post import Item, Media, Post, as_post
from hatesift.core.reading import Part, Reading
from hatesift.core.verdict import Explain, Verdict
from hatesift.encoders.handover import Ahead
from hatesift.encoders.image.heat import HeatMapper
from hatesift.encoders.media import MediaReader
from hatesift.fusion.decide import Header
from hatesift.fusion.explain.explainer import Explainer, add_heat, needs_closer_look, needs_heat
from hatesift.fusion.folder import ModelFolder
from hatesift.fusion.locate import STARTER, locate
from hatesift.fusion.model import open_model
from hatesift.fusion.read import read_post

PostLike = Post | Mapping[str, Any] | str
_CHUNK_POSTS, _CHUNK_SIGNALS = 4096, 512
# A picture that is held in memory takes the room of a signal for each so many bytes.
_SIGNAL_BYTES = 200_000


@dataclass(slots=True)
class _Pictured(Part):
    """A part that knows its picture, which a heat map has to decode again."""

    item: Item = b""


class Detector:
    def __init__(self, folder: ModelFolder, threads: int, media: MediaReader | None = None) -> None:
        self.folder = folder
        self._explainer = Explainer(open_model(folder, threads))
        self._heat = HeatMapper(folder.recipe, threads)
        self._media = media or MediaReader(folder.recipe, threads)

    @classmethod
    def load(
        cls, model: str | os.PathLike[str] = STARTER, *, threads: int | None = None, trust: Iterable[str] = ()
    ) -> Self:
        """`model` is `starter`, a model folder or `models:/NAME@ALIAS`. Each encoder loads when first needed.

        `trust` names the plug-in classes that this process may import.
        """
        plugins.trust([trust] if isinstance(trust, str) else trust)
        return cls(locate(model), threads or cores())

    def predict(self, posts: Iterable[PostLike] | PostLike, *, explain: Explain = False) -> list[Verdict]:
        """One verdict for each post, in order. Media that cannot be read fails its own part and nothing else."""
        values = [posts] if isinstance(posts, Post | Mapping | str) else posts
        checked = (_checked(index, value) for index, value in enumerate(values))
        return list(
            self.judge(((Header(post.id, post.language), self.read(post)) for post in checked), explain=explain)
        )

    def read(self, post: Post, ahead: Ahead | None = None) -> Reading:
        return read_post(post, self.folder.recipe, partial(self._read_media, ahead or {}))

    def _read_media(self, ahead: Ahead, modality: Media, item: Item) -> Part:
        part = self._media.read(modality, ahead.get((modality, item), item))
        if "pixels" not in part.channels:
            return part
        return _Pictured(**{each.name: getattr(part, each.name) for each in fields(part)}, item=item)

    def judge(self, read: Iterable[tuple[Header, Reading]], *, explain: Explain = False) -> Iterator[Verdict]:
        """Takes readings a chunk at a time, so that memory does not grow with their number."""
        pending = iter(read)
        while chunk := list(_chunk(pending)):
            headers, readings = zip(*chunk, strict=True)
            verdicts = self._explainer.verdicts(headers, readings, explain)
            yield from map(self._explained, headers, readings, verdicts, repeat(explain)) if explain else verdicts

    def _explained(self, header: Header, reading: Reading, verdict: Verdict, explain: Explain) -> Verdict:
        if needs_closer_look(self.folder.recipe, verdict, explain):
            verdict = self._explainer.look_closer(header, reading, verdict, explain)
        if needs_heat(verdict):
            for index, gradients in self._explainer.gradients(reading, verdict).items():
                if isinstance(part := reading[index], _Pictured):
                    add_heat(verdict, index, self._heat(part.item, gradients))
        return verdict

    def close(self) -> None:
        """Ends the processes that decode media. They also end with this one."""
        self._media.close()
        self._heat.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _checked(index: int, value: PostLike) -> Post:
    try:
        return as_post(value)
    except InputError as error:
        raise InputError(f"Item {index}: {error}") from None


def _chunk(pending: Iterator[tuple[Header, Reading]]) -> Iterator[tuple[Header, Reading]]:
    signals = 0
    for header, reading in islice(pending, _CHUNK_POSTS):
        yield header, reading
        signals += sum(len(part.signals) for part in reading)
        signals += sum(len(part.item) // _SIGNAL_BYTES for part in reading if isinstance(part, _Pictured))
        if signals >= _CHUNK_SIGNALS:
            return
