"""What runs in each deployment: the same steps as `Detector`, for whichever model the gateway names.

Handlers share the replica's event loop, so anything slow goes to a thread.
"""

import asyncio
import os
import threading
from collections.abc import Callable
from functools import partial

from cachetools import LRUCache

from hatesift.core.post import Item, Media
from hatesift.core.reading import Part, Reading, TextWindow
from hatesift.core.verdict import Explain, Verdict
from hatesift.encoders.image.heat import Gradient, HeatMapper, HeatMaps
from hatesift.encoders.media import MediaReader
from hatesift.fusion.decide import Header
from hatesift.fusion.explain.explainer import Explainer
from hatesift.fusion.locate import Pinned
from hatesift.fusion.model import open_model

# Below this many characters, a hop to another thread takes longer than the work.
_INLINE_CHARS, _INLINE_POSTS = 300, 64


class _ByModel[T]:
    """What was loaded for the model being served, and for the one before it, whose batches may still arrive."""

    def __init__(self, load: Callable[[Pinned], T]) -> None:
        self._load, self._lock = load, threading.Lock()
        self._loaded: LRUCache[str, T] = LRUCache(2)

    async def get(self, model: Pinned) -> T:
        return self._loaded.get(model.digest) or await asyncio.to_thread(self._load_once, model)

    def _load_once(self, model: Pinned) -> T:
        with self._lock:
            if model.digest not in self._loaded:
                self._loaded[model.digest] = self._load(model)
            return self._loaded[model.digest]


class TextReplica:
    async def __init__(self, first: Pinned, threads: int) -> None:  # type: ignore[misc]
        self._encoders = _ByModel(lambda model: _with_encoder(model, threads))
        if first.open().recipe.text:
            await self._encoders.get(first)

    async def __call__(self, model: Pinned, texts: list[str], explain: Explain) -> list[list[TextWindow]]:
        encoder = (await self._encoders.get(model)).model
        if sum(map(len, texts)) < _INLINE_CHARS:
            return encoder.encode(texts, explain=bool(explain))
        return await asyncio.to_thread(encoder.encode, texts, explain=bool(explain))

    async def look_closer(
        self, model: Pinned, header: Header, reading: Reading, verdict: Verdict, explain: Explain
    ) -> Verdict:
        """Here, because nearly all of its work is encoding words. The first call loads the small fusion head too."""
        explainer = await self._encoders.get(model)
        return await asyncio.to_thread(explainer.look_closer, header, reading, verdict, explain)


class MediaReplica:
    async def __init__(self, first: Pinned, threads: int, modality: Media) -> None:  # type: ignore[misc]
        # Where they share cores, chat goes before media.
        os.nice(8)
        self._modality = modality
        self._readers = _ByModel(lambda model: MediaReader(model.open().recipe, threads))
        self._mappers = _ByModel(lambda model: HeatMapper(model.open().recipe, threads))
        await self.warm(first)

    async def warm(self, model: Pinned) -> None:
        await asyncio.to_thread((await self._readers.get(model)).warm, self._modality)

    async def __call__(self, model: Pinned, item: Item) -> Part:
        return await asyncio.to_thread((await self._readers.get(model)).read, self._modality, item)

    async def heat(self, model: Pinned, item: Item, gradients: list[Gradient]) -> HeatMaps:
        return await asyncio.to_thread(await self._mappers.get(model), item, gradients)


class FusionReplica:
    async def __init__(self, first: Pinned) -> None:  # type: ignore[misc]
        self._models = _ByModel(_with_head)
        await self._models.get(first)

    async def __call__(
        self, model: Pinned, headers: list[Header], readings: list[Reading], explain: Explain
    ) -> list[Verdict]:
        explainer = await self._models.get(model)
        judge, recipe = partial(explainer.verdicts, headers, readings, explain), explainer.model.folder.recipe
        pieces = sum(
            len(part.signals) + sum(len(each.windows) for each in part.passages) for own in readings for part in own
        )
        small = (
            pieces <= _INLINE_POSTS and recipe.neural and not recipe.extras.signals and recipe.fusion.kind != "early"
        )
        return judge() if small else await asyncio.to_thread(judge)

    async def gradients(self, model: Pinned, reading: Reading, verdict: Verdict) -> dict[int, list[Gradient]]:
        return await asyncio.to_thread((await self._models.get(model)).gradients, reading, verdict)


def _with_encoder(model: Pinned, threads: int) -> Explainer:
    opened = open_model(model.open(), threads)
    opened.encode([])
    return Explainer(opened)


def _with_head(model: Pinned) -> Explainer:
    opened = open_model(model.open(), 1)
    opened.warm()
    return Explainer(opened)
