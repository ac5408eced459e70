"""Judges posts in this process."""

import os
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, Self

from hatesift.core.environment import cores
from hatesift.core.errors import InputError
from hatesift.core.post import Post, as_post
from hatesift.core.verdict import Verdict
from hatesift.encoders.media import MediaReader
from hatesift.fusion.decide import Header, decide
from hatesift.fusion.folder import ModelFolder
from hatesift.fusion.locate import STARTER, locate
from hatesift.fusion.model import Model, NeuralModel
from hatesift.fusion.read import read_post

PostLike = Post | Mapping[str, Any] | str
_CHUNK_POSTS = 2048
_CHUNK_MEDIA = 32


class Detector:
    def __init__(self, folder: ModelFolder, threads: int, media: MediaReader | None = None) -> None:
        self.folder = folder
        self._model: Model = NeuralModel(folder, threads)
        self._media = media or MediaReader(folder.recipe, threads)

    @classmethod
    def load(cls, model: str | os.PathLike[str] = STARTER, *, threads: int | None = None) -> Self:
        """`model` is `starter`, a model folder or `models:/NAME@ALIAS`. Each encoder loads when first needed."""
        return cls(locate(model), threads or cores())

    def predict(self, posts: Iterable[PostLike] | PostLike, *, explain: bool = False) -> list[Verdict]:
        """One verdict for each post, in order. Media that cannot be read fails its own part and nothing else."""
        pending = enumerate([posts] if isinstance(posts, Post | Mapping | str) else posts)
        verdicts: list[Verdict] = []
        while True:
            headers, readings, media = [], [], 0
            for index, value in islice(pending, _CHUNK_POSTS):
                try:
                    post = as_post(value)
                except InputError as error:
                    raise InputError(f"Item {index}: {error}") from None
                headers.append(Header(post.id, post.language))
                readings.append(read_post(post, self.folder.recipe, self._media.read))
                # The features of recordings are large, so few are held at once.
                media += len(post.audio) + len(post.video)
                if media >= _CHUNK_MEDIA:
                    break
            if not readings:
                return verdicts
            logits = self._model.logits(readings, explain=explain)
            verdicts += decide(self.folder, headers, readings, logits, explain=explain)

    def close(self) -> None:
        """Ends the process that decodes media. It also ends with this one."""
        self._media.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
