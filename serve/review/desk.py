"""A gateway's side of the store: it applies corrections from memory, and queues posts without making anyone wait.

A gateway trusts its copy of the corrections for `_LEASE_S` after it last asked the database, and a change is
acknowledged only that long after its commit. So every gateway follows an acknowledged change, with few queries.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from hatesift.core.verdict import Correction, Verdict
from hatesift.serve.errors import Refusal
from hatesift.serve.review.cases import Seen
from hatesift.serve.review.database import StoreDown
from hatesift.serve.review.likeness import alike, identify, words_of
from hatesift.serve.review.store import Changes, Clock, Rule, Store

logger = logging.getLogger("ray.serve")
_LEASE_S = 0.25
# How long verdicts wait for a database that does not answer. They then go by the corrections known, until it does.
_PATIENCE_S = 1
_RETRY_S = 2
_ASK_S = 60
_WRITE_EVERY_S = 0.5
_WRITE_POSTS = 500
_HELD_BYTES, _BYTES_PER_POST = 2**29, 2**12
_INLINE_CHARS = 4000


class Desk:
    def __init__(self, store: Store) -> None:
        self.store = store
        # Threads of our own, so that a stalled database holds up nothing else, nor a slow write the corrections.
        self._threads, self._reader = ThreadPoolExecutor(4, "review"), ThreadPoolExecutor(1, "review-rules")
        self._rules: dict[str, Rule] = {}
        self._by_words: dict[str, dict[str, Rule]] = {}
        self._clock, self._asked_at, self._down = Clock(0, 0), 0.0, False
        self._asking: asyncio.Task[None] | None = None
        self._held: list[Seen] = []
        self._held_bytes = self._dropped = 0
        self._writing = asyncio.Lock()
        store.expire(store.settings.retention_days)
        self._take(store.changes_since(self._clock))
        words_of("w4rm ü 🐀")  # Loads the normaliser's tables now, and not on the event loop.
        self._chores = asyncio.create_task(self._do_chores())

    async def ask[T](self, method: Callable[..., T], *arguments: Any) -> T:
        """Calls one of the store's methods, after writing the posts that this gateway holds."""
        try:
            async with asyncio.timeout(_ASK_S):
                await self._write()
                return await self._run(method, *arguments)
        except TimeoutError:
            raise Refusal("unavailable", "The review store does not answer. Try again.") from None
        except StoreDown as error:
            raise Refusal("unavailable", f"{error} Try again.") from None

    async def change[T](self, method: Callable[..., T], *arguments: Any) -> T:
        """The same, for a change to the corrections. It returns when all gateways follow it."""
        result = await self.ask(method, *arguments)
        if result:
            await asyncio.sleep(_LEASE_S)
        return result

    def look_ahead(self) -> None:
        """Renews an ageing lease in the background, so that it seldom lapses while there is traffic."""
        if self._asking is None and time.monotonic() - self._asked_at > (_RETRY_S if self._down else _LEASE_S / 2):
            self._asking = asyncio.create_task(self._catch_up())

    async def corrected(self, posts: Sequence[Seen], since: float) -> list[Verdict]:
        """Their verdicts under every correction that was acknowledged before the monotonic time `since`."""
        while not self._down and since - self._asked_at > _LEASE_S:
            self.look_ahead()
            if self._asking and not (await asyncio.wait([self._asking], timeout=_PATIENCE_S))[0]:
                self._mark_down("The review store does not answer.")
        if not self._rules:
            return [seen.verdict for seen in posts]
        if any(len(seen.verdict.parts) > 1 or seen.post.text is None for seen in posts) or (
            sum(len(seen.post.text or "") for seen in posts) > _INLINE_CHARS
        ):
            return await asyncio.to_thread(lambda: list(map(self._corrected, posts)))
        return list(map(self._corrected, posts))

    def hold(self, seen: Seen) -> None:
        """Takes a post for the queue. It is written shortly, with others."""
        if self._held and self._held_bytes + _size(seen) > _HELD_BYTES:
            self._dropped += 1
            return
        self._held.append(seen)
        self._held_bytes += _size(seen)

    async def close(self) -> None:
        self._chores.cancel()
        with suppress(StoreDown):
            await self._write()

    def _corrected(self, seen: Seen) -> Verdict:
        verdict, identity = seen.verdict, identify(seen.post, seen.verdict)
        rule = self._rules.get(identity.case)
        # A copy, as this may run in a thread while the rules change.
        if rule is None and (similar := self._by_words.get(identity.words, {}).copy()):
            looks = self.store.looks.of([identity.media[position] or b"" for position in identity.pictures])
            near = (each for each in similar.values() if alike(looks, each.looks))
            rule = max(near, key=lambda each: each.revision, default=None)
        if rule is None:
            return verdict
        correction = Correction(
            case=rule.case,
            match="repeat" if rule.case == identity.case else "near_copy",
            model_decision=verdict.decision,
        )
        # A post that was not checked in full is never `allow`.
        decision = "review" if rule.decision == "allow" and not verdict.complete else rule.decision
        return verdict.model_copy(update={"decision": decision, "correction": correction})

    async def _catch_up(self) -> None:
        started = time.monotonic()
        try:
            self._take(await asyncio.wrap_future(self._reader.submit(self.store.changes_since, self._clock)))
            self._down = False
        except StoreDown as error:
            self._mark_down(str(error))
        finally:
            self._asked_at, self._asking = started, None

    def _mark_down(self, cause: str) -> None:
        if not self._down:
            logger.error("%s Verdicts go by the corrections that are already known.", cause)
        self._down = True

    def _take(self, changes: Changes) -> None:
        for rule in changes.rules:
            self._forget(rule.case)
            self._rules[rule.case] = self._by_words.setdefault(rule.words, {})[rule.case] = rule
        if changes.remaining is not None:
            for case in self._rules.keys() - changes.remaining:
                self._forget(case)
        self._clock = changes.clock

    def _forget(self, case: str) -> None:
        if rule := self._rules.pop(case, None):
            del self._by_words[rule.words][case]
            if not self._by_words[rule.words]:
                del self._by_words[rule.words]

    async def _run[T](self, method: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.wrap_future(self._threads.submit(method, *arguments))

    async def _write(self) -> None:
        """Posts stay held until they are written, so they outlast a short outage."""
        async with self._writing:
            for _ in range(0, len(self._held), _WRITE_POSTS):
                batch = self._held[:_WRITE_POSTS]
                try:
                    left_out = await self._run(self.store.queue, batch)
                except StoreDown:
                    raise
                except Exception as error:
                    # Trying again would stop the queue for good.
                    logger.error("Posts could not be queued for review (%s).", type(error).__name__)
                    left_out = len(batch)
                self._dropped += left_out
                self._held_bytes -= sum(map(_size, batch))
                del self._held[: len(batch)]

    async def _do_chores(self) -> None:
        days, swept_at = self.store.settings.retention_days, time.monotonic()
        while True:
            await asyncio.sleep(_RETRY_S if self._down else _WRITE_EVERY_S)
            try:
                await self._write()
                if time.monotonic() - swept_at > min(60, days * 86_400):
                    swept_at = time.monotonic()
                    if self._dropped:
                        logger.warning("The review queue had no room for %d posts.", self._dropped)
                        self._dropped = 0
                    await self._run(self.store.expire, days)
            except StoreDown as error:
                logger.error("%s %d posts are held for the queue.", error, len(self._held))
                await asyncio.sleep(_RETRY_S)


def _size(seen: Seen) -> int:
    post = seen.post
    pieces = [post.text or "", *post.context, str(post.metadata or ""), *(item for _, item in post.media())]
    return _BYTES_PER_POST + sum(map(len, pieces))
