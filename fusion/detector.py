"""Judges posts in this process."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, Self

from hatesift.core import plugins
from hatesift.core.environment import cores
from hatesift.core.errors import InputError
from hatesift.core.post import Post, as_post
from hatesift.core.reading import Reading
from hatesift.core.verdict import Verdict
from hatesift.encoders.media import MediaReader
from hatesift.fusion.decide import Header, decide
from hatesift.fusion.folder import ModelFolder
from hatesift.fusion.locate import STARTER, locate
from hatesift.fusion.model import open_model
from hatesift.fusion.read import read_post

PostLike = Post | Mapping[str, Any] | str
_CHUNK_POSTS, _CHUNK_SIGNALS = 4096, 512


class Detector:
    def __init__(self, folder: ModelFolder, threads: int, media: MediaReader | None = None) -> None:
        self.folder = folder
        self._model = open_model(folder, threads)
        self._media = media or MediaReader(folder.recipe, threads)

    @classmethod
    def load(
        cls, model: str | os.PathLike[str] = STARTER, *, threads: int | None = None, trust: Iterable[str] = ()
    ) -> Self:
        """`model` is `starter`, a model folder or `models:/NAME@ALIAS`. Each encoder loads when first needed.

        `trust` names the plug-in classes that this process may import.
        """
        plugins.trust(trust)
        return cls(locate(model), threads or cores())

    def predict(self, posts: Iterable[PostLike] | PostLike, *, explain: bool = False) -> list[Verdict]:
        """One verdict for each post, in order. Media that cannot be read fails its own part and nothing else."""
        values = [posts] if isinstance(posts, Post | Mapping | str) else posts
        checked = (_checked(index, value) for index, value in enumerate(values))
        return list(
            self.judge(((Header(post.id, post.language), self.read(post)) for post in checked), explain=explain)
        )

    def read(self, post: Post) -> Reading:
        return read_post(post, self.folder.recipe, self._media.read)

    def judge(self, read: Iterable[tuple[Header, Reading]], *, explain: bool = False) -> Iterator[Verdict]:
        """Takes readings a chunk at a time, so that memory does not grow with their number."""
        pending = iter(read)
        while chunk := list(_chunk(pending)):
            headers, readings = zip(*chunk, strict=True)
            logits = self._model.logits(readings, explain=explain)
            yield from decide(self.folder, headers, readings, logits, explain=explain)

    def close(self) -> None:
        """Ends the process that decodes media. It also ends with this one."""
        self._media.close()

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
        if signals >= _CHUNK_SIGNALS:
            return
