"""What every route calls: admits posts, answers repeats from the cache, and has one model judge the rest."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from cachetools import TTLCache
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from hatesift.core.errors import InputError
from hatesift.core.post import MEDIA, Item, Media, Post
from hatesift.core.reading import Part, failed
from hatesift.core.verdict import Explain, Verdict
from hatesift.fusion.decide import Header
from hatesift.fusion.folder import ModelFolder
from hatesift.fusion.locate import Pinned, fixed_name
from hatesift.fusion.read import plan
from hatesift.serve.errors import Refusal
from hatesift.serve.fetch import Fetcher
from hatesift.serve.metrics import Metrics
from hatesift.serve.pipeline import NOT_EXPLAINED, Pipeline, Planned
from hatesift.serve.review.cases import Seen
from hatesift.serve.settings import ServeSettings

if TYPE_CHECKING:
    from hatesift.serve.review.desk import Desk

logger = logging.getLogger("ray.serve")
# A verdict may hold the words found in media, so none stays long.
_CACHE_S = 600
_CHARS_PER_ENTRY = 500
_READY_S = 5
_HASH_INLINE_BYTES = 2**20


class Unreadable(NamedTuple):
    """Stands in a batch for something that is not a valid post, so that the others are still judged."""

    id: str | int | None
    cause: str


class Excerpt(Post):
    """A piece of a post that is scored by itself. It is never queued for review."""


class Service:
    def __init__(self, settings: ServeSettings, first: Pinned, handles: Mapping[str, DeploymentHandle]) -> None:
        self.settings, self.metrics = settings, Metrics()
        self.fetcher = Fetcher(settings.allow_urls, settings.max_body_bytes)
        self.pipeline = Pipeline(handles, self.metrics, settings.deadline_s)
        self._cache: TTLCache[bytes, Verdict] = TTLCache(settings.cache_entries, _CACHE_S, getsizeof=_entries)
        self._queued = {"posts": 0, "media": 0}
        for kind in self._queued:
            self.metrics.queued.labels(kind).set_function(lambda kind=kind: self._queued[kind])  # type: ignore[misc]
        self._switch_to(first, first.open())
        self.desk: Desk | None = None
        if settings.review.store:
            from hatesift.serve.review import desk, store

            self.desk = desk.Desk(store.Store(settings.review))

    def _switch_to(self, model: Pinned, folder: ModelFolder) -> None:
        self.model, self.folder = model, folder
        self.metrics.now_serving(folder)

    async def follow(self) -> None:
        while True:
            # A model that would not load is tried again, but less often.
            await asyncio.sleep(self.settings.follow_every_s * (1 if await self.catch_up() else 4))

    async def catch_up(self) -> bool:
        """Goes over to the model that the alias names, once every running stage has loaded it. False if that fails."""
        try:
            name = await asyncio.to_thread(fixed_name, self.settings.model)
            if name != self.model.name:
                model = await asyncio.to_thread(Pinned.of, name)
                folder = await asyncio.to_thread(model.open)
                await self.pipeline.warm(model, folder, self.settings.warm)
                self._switch_to(model, folder)
                logger.warning("Now serving %s.", folder.label)
        except Exception as error:
            logger.error("Still serving %s, as %s did not load: %s", self.folder.label, self.settings.model, error)
            return False
        return True

    async def check_ready(self) -> None:
        try:
            await asyncio.wait_for(self.pipeline.warm(self.model, self.folder, ()), _READY_S)
        except TimeoutError, RayError, RayServeException:
            raise Refusal("unavailable", "The text encoder or the fusion head does not answer.") from None

    @contextmanager
    def admitted(self, posts: Sequence[Post | Unreadable]) -> Iterator[None]:
        """Holds the posts' places in the queues. Any one request fits in empty queues."""
        media = sum(len(post.image) + len(post.audio) + len(post.video) for post in posts if isinstance(post, Post))
        wanted = {
            "posts": (len(posts), self.settings.max_queued_posts),
            "media": (media, self.settings.max_queued_media),
        }
        for kind, (count, limit) in wanted.items():
            if count and self._queued[kind] and self._queued[kind] + count > limit:
                raise Refusal("overloaded", f"The queue for {kind} is full. Try again shortly.")
        for kind, (count, _) in wanted.items():
            self._queued[kind] += count
        try:
            yield
        finally:
            for kind, (count, _) in wanted.items():
                self._queued[kind] -= count

    async def detect(
        self, posts: Sequence[Post | Unreadable], *, explain: Explain = False, keep: bool = True
    ) -> list[Verdict]:
        with self.admitted(posts):
            return await self.judge(posts, explain, self.settings.deadline_s, keep=keep)

    async def judge(
        self, posts: Sequence[Post | Unreadable], explain: Explain, within_s: float, *, keep: bool = True
    ) -> list[Verdict]:
        """For posts that have been admitted. With `keep`, their verdicts may be cached, and they may be stored."""
        since, tasks = time.monotonic(), self.folder.tasks
        if self.desk:
            self.desk.look_ahead()
        planned, verdicts = await self._by_model(posts, explain, within_s, keep)
        if self.desk:
            # After the cache, which so holds only the model's own verdicts.
            seen = {
                index: Seen(_as_fetched(post, planned[index]), verdicts[index], tasks)
                for index, post in enumerate(posts)
                if isinstance(post, Post)
            }
            for index, verdict in zip(seen, await self.desk.corrected(list(seen.values()), since), strict=True):
                verdicts[index] = verdict
                wanted = keep and not verdict.correction and verdict.decision in self.settings.review.queue
                if wanted and not isinstance(posts[index], Excerpt):
                    self.desk.hold(seen[index])
        self.metrics.record(verdicts)
        return verdicts

    async def examine(self, post: Post) -> Seen:
        """The model's own view of a post that someone wants a case for."""
        with self.admitted([post]):
            tasks = self.folder.tasks
            [planned], [verdict] = await self._by_model([post], False, self.settings.deadline_s, keep=True)
        return Seen(_as_fetched(post, planned), verdict, tasks)

    async def _by_model(
        self, posts: Sequence[Post | Unreadable], explain: Explain, within_s: float, keep: bool
    ) -> tuple[list[Planned], list[Verdict]]:
        # Read once: whatever goes live meanwhile, one model judges the whole request.
        model, folder = self.model, self.folder
        deadline = asyncio.get_running_loop().time() + within_s
        try:
            async with asyncio.timeout_at(deadline):
                planned = [await self._plan(post, folder) for post in posts]
                keys = [await _key(model, explain, post) for post in planned]
                known = {key: verdict for key in keys if (verdict := self._cache.get(key))}
                fresh = {key: post for key, post in zip(keys, planned, strict=True) if key not in known}
                self.metrics.cache_hits.inc(len(posts) - len(fresh))
                judged = await self.pipeline.judge(model, list(fresh.values()), explain, deadline) if fresh else []
        except TimeoutError:
            raise Refusal("deadline", f"No verdict within {within_s:g} s. Try again.") from None
        for key, verdict in zip(fresh, judged, strict=True):
            known[key] = verdict
            if keep and _final(verdict) and _entries(verdict) <= self._cache.maxsize:
                self._cache[key] = verdict
        return planned, [
            known[key] if known[key].id is post.id else known[key].model_copy(update={"id": post.id})
            for key, post in zip(keys, posts, strict=True)
        ]

    async def _plan(self, post: Post | Unreadable, folder: ModelFolder) -> Planned:
        if isinstance(post, Unreadable):
            return Header(None, None), [failed("text", post.cause)]
        parts = plan(post, folder.recipe)
        if not all(isinstance(part, Part) for part in parts):
            parts = await asyncio.gather(*map(self._fetched, parts))
        return Header(None, post.language), parts

    async def _fetched(self, part: Part | tuple[Media, Item]) -> Part | tuple[Media, Item]:
        """Leaves nothing but bytes and data: URIs, so that no replica ever opens a path or an address for a client."""
        if isinstance(part, Part) or isinstance(part[1], bytes) or part[1][:5].lower() == "data:":
            return part
        try:
            return part[0], await self.fetcher.fetch(part[1])
        except InputError as error:
            return failed(part[0], str(error))


def _as_fetched(post: Post, planned: Planned) -> Post:
    """The post with what was fetched in place of each address, which may hold something else tomorrow."""
    if not (post.image or post.audio or post.video):
        return post
    parts = iter(planned[1][post.text is not None :])
    items: dict[str, list[Item]] = {modality: [] for modality in MEDIA}
    for modality, item in post.media():
        part = next(parts, None)
        items[modality].append(part[1] if isinstance(part, tuple) else item)
    return post.model_copy(update=items)


def _final(verdict: Verdict) -> bool:
    """False if a second try might give more."""
    return verdict.complete and NOT_EXPLAINED not in ((verdict.explanation and verdict.explanation.note) or "")


def _entries(verdict: Verdict) -> int:
    chars = sum(len(part.text or "") for part in verdict.parts) + sum(len(each.text or "") for each in verdict.evidence)
    return 1 + chars // _CHARS_PER_ENTRY + (len(verdict.parts) + len(verdict.evidence)) // 4


async def _key(model: Pinned, explain: Explain, post: Planned) -> bytes:
    header, parts = post
    digest = hashlib.sha256(repr((model.digest, explain, header.language)).encode())
    for part in parts:
        kind, content = (f"{part.modality} {part.note} {part.facts}", part.text) if isinstance(part, Part) else part
        data = content.encode(errors="replace") if isinstance(content, str) else content
        digest.update(f"\0{kind} {type(content).__name__} {len(data)}\0".encode())
        if len(data) > _HASH_INLINE_BYTES:
            await asyncio.to_thread(digest.update, data)
        else:
            digest.update(data)
    return digest.digest()
