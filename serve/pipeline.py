"""Takes posts through the deployments: chat in shared batches, and anything heavy on its own."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ray import serve
from ray.exceptions import RayActorError, RayError
from ray.serve.exceptions import RayServeException, ReplicaUnavailableError
from ray.serve.handle import DeploymentHandle

from hatesift.core.post import Item, Media
from hatesift.core.reading import Part, Reading, failed, passages_of
from hatesift.core.recipe import Recipe
from hatesift.core.verdict import Explain, Verdict
from hatesift.fusion.decide import Header
from hatesift.fusion.explain.explainer import add_heat, add_note, needs_closer_look, needs_heat
from hatesift.fusion.folder import ModelFolder
from hatesift.fusion.locate import Pinned
from hatesift.serve.errors import Refusal
from hatesift.serve.metrics import Metrics

logger = logging.getLogger("ray.serve")

# A post's header, and its parts as `fusion.read.plan` gives them.
Planned = tuple[Header, list[Part | tuple[Media, Item]]]
# In units of 200 bytes of text. A batch of this size stays under the 4 MB of a direct call between replicas.
BATCH_SIZE = 256
_UNIT_BYTES, _LONGEST_CHAT = 200, 20
_ATTEMPTS, _DEATHS = 3, (RayActorError, ReplicaUnavailableError)
# Slow explanations take turns, so that they leave the text replicas room for chat.
_CLOSER_LOOKS = 3
# Starts the note of a part that a second try might read.
NOT_AVAILABLE = "Not read for now:"
# Likewise, in the note of an explanation.
NOT_EXPLAINED = "Not explained in full for now:"


class _Down(Exception):
    pass


@dataclass
class _Chat:
    model: Pinned
    explain: Explain
    posts: list[Planned]
    size: int


class Pipeline:
    def __init__(self, handles: Mapping[str, DeploymentHandle], metrics: Metrics, deadline_s: float) -> None:
        self._metrics, self._deadline_s = metrics, deadline_s
        self._direct = dict(handles)
        self._looking = asyncio.Semaphore(_CLOSER_LOOKS)
        # Through the object store, which is slower and takes any size.
        self._by_reference = {name: handle.options(_by_reference=True) for name, handle in handles.items()}

    async def judge(self, model: Pinned, posts: Sequence[Planned], explain: Explain, deadline: float) -> list[Verdict]:
        """`deadline` is on the event loop's clock. Media that is not read by then fails its part."""
        calls: list[tuple[list[int], Any]] = []
        chat, indices = _Chat(model, explain, [], 0), list[int]()
        for index, post in enumerate(posts):
            if (size := _chat_size(post)) is None:
                calls.append(([index], self._alone(model, post, explain, deadline)))
                continue
            if chat.size + size > BATCH_SIZE // 2:
                calls.append((indices, self._together(chat, deadline)))
                chat, indices = _Chat(model, explain, [], 0), []
            chat.posts.append(post)
            chat.size += size
            indices.append(index)
        if indices:
            calls.append((indices, self._together(chat, deadline)))
        results = [await calls[0][1]] if len(calls) == 1 else await asyncio.gather(*(call for _, call in calls))
        by_index = {
            at: each
            for (own, _), found in zip(calls, results, strict=True)
            for at, each in zip(own, found, strict=True)
        }
        return [by_index[index] for index in range(len(posts))]

    async def warm(self, model: Pinned, folder: ModelFolder, modalities: Sequence[Media]) -> None:
        """Has each running stage load a model. Raises if one cannot."""
        if folder.recipe.text:
            await self._direct["text"].remote(model, ["a"], False)
        await self._direct["fusion"].remote(model, [], [], False)
        for modality in modalities:
            await self._direct[modality].warm.remote(model)

    async def _together(self, chat: _Chat, deadline: float) -> list[Verdict]:
        """What is slow to explain is done after the shared batch, which it would hold up."""
        verdicts = await self._batched(chat)
        if not chat.explain:
            return verdicts
        return await asyncio.gather(
            *(
                self._explained(chat.model, post, _settled(post), verdict, chat.explain, deadline)
                for post, verdict in zip(chat.posts, verdicts, strict=True)
            )
        )

    # No waiting: a lone post goes at once, and a batch is whatever came while the earlier ones were out.
    @serve.batch(
        max_batch_size=BATCH_SIZE,
        batch_wait_timeout_s=0,
        max_concurrent_batches=3,
        batch_size_fn=lambda chats: sum(chat.size for chat in chats),
    )
    async def _batched(self, chats: list[_Chat]) -> list[list[Verdict]]:
        alike: dict[tuple[Pinned, Explain], list[Planned]] = defaultdict(list)
        for chat in chats:
            alike[chat.model, chat.explain] += chat.posts
        deadline = asyncio.get_running_loop().time() + self._deadline_s
        verdicts = {}
        for (model, explain), posts in alike.items():
            self._metrics.batch_size.observe(len(posts))
            readings = [_settled(post) for post in posts]
            headers = [header for header, _ in posts]
            verdicts[model, explain] = iter(await self._fuse(self._direct, model, headers, readings, explain, deadline))
        return [[next(verdicts[chat.model, chat.explain]) for _ in chat.posts] for chat in chats]

    async def _alone(self, model: Pinned, post: Planned, explain: Explain, deadline: float) -> list[Verdict]:
        async def read(part: Part | tuple[Media, Item]) -> Part:
            if isinstance(part, Part):
                return part
            # Some time is kept back, to judge what was read.
            spare_s = min(10, (deadline - asyncio.get_running_loop().time()) / 5)
            try:
                return await self._call(self._by_reference, part[0], deadline - spare_s, model, part[1])
            except _Down as down:
                return failed(part[0], f"{NOT_AVAILABLE} {down} Try again, or send long media to /v1/jobs.")

        reading = list(await asyncio.gather(*map(read, post[1])))
        [verdict] = await self._fuse(self._by_reference, model, [post[0]], [reading], explain, deadline)
        return [await self._explained(model, post, reading, verdict, explain, deadline) if explain else verdict]

    async def _explained(
        self, model: Pinned, post: Planned, reading: Reading, verdict: Verdict, explain: Explain, deadline: float
    ) -> Verdict:
        """Adds what takes more than the fusion head. If that fails, the verdict stands, and says what it lacks."""
        handles, (header, planned) = self._by_reference, post
        # Some time is kept back, to answer with what there is.
        deadline -= min(1, (deadline - asyncio.get_running_loop().time()) / 5)
        try:
            if needs_closer_look(_recipe_of(model), verdict, explain):
                async with asyncio.timeout_at(deadline), self._looking:
                    asked = model, header, reading, verdict, explain
                    verdict = await self._call(handles, "text", deadline, *asked, method="look_closer")
            if needs_heat(verdict):
                gradients = await self._call(handles, "fusion", deadline, model, reading, verdict, method="gradients")
                for index, own in gradients.items():
                    if isinstance(media := planned[index], tuple):
                        made = await self._call(handles, media[0], deadline, model, media[1], own, method="heat")
                        add_heat(verdict, index, made)
        except _Down as down:
            add_note(verdict, f"{NOT_EXPLAINED} {down}")
        except TimeoutError:
            add_note(verdict, f"{NOT_EXPLAINED} the text stage did not answer in time.")
        return verdict

    async def _fuse(
        self,
        handles: Mapping[str, DeploymentHandle],
        model: Pinned,
        headers: list[Header],
        readings: list[Reading],
        explain: Explain,
        deadline: float,
    ) -> list[Verdict]:
        if passages := passages_of(readings):
            try:
                # A little is kept back here too, so that the fusion head can still say what is missing.
                encoded = await self._call(
                    handles, "text", deadline - 0.2, model, [each.text for each in passages], explain
                )
                for passage, windows in zip(passages, encoded, strict=True):
                    passage.windows = windows
            except _Down as down:
                note = f"{NOT_AVAILABLE} {down}"
                for own in readings:
                    own[:] = [failed(part.modality, note) if part.passages else part for part in own if not part.aside]
        try:
            return await self._call(handles, "fusion", deadline, model, headers, readings, explain)
        except _Down as down:
            raise Refusal("unavailable", f"No verdict for now: {down}") from None

    async def _call(
        self, handles: Mapping[str, DeploymentHandle], stage: str, deadline: float, *arguments: Any, method: str = ""
    ) -> Any:
        started, handle = time.perf_counter(), getattr(handles[stage], method) if method else handles[stage]
        try:
            async with asyncio.timeout_at(deadline):
                return await insisting(handle, *arguments)
        except _DEATHS:
            raise _Down(f"the {stage} stage died {_ATTEMPTS} times.") from None
        except TimeoutError:
            raise _Down(f"the {stage} stage did not answer in time.") from None
        except (RayError, RayServeException) as error:
            # Only the type: a library's message might quote its input.
            logger.error("The %s stage failed with %s.", stage, type(getattr(error, "cause", error)).__name__)
            raise _Down(f"the {stage} stage is down.") from None
        finally:
            self._metrics.stage_seconds.labels(stage).observe(time.perf_counter() - started)


async def insisting(handle: DeploymentHandle, *arguments: Any) -> Any:
    """Work that a replica took to its death goes to another."""
    for attempt in range(_ATTEMPTS - 1):
        try:
            return await handle.remote(*arguments)
        except _DEATHS:
            await asyncio.sleep(0.2 * attempt)
    return await handle.remote(*arguments)


@lru_cache(maxsize=2)
def _recipe_of(model: Pinned) -> Recipe:
    return model.open().recipe


def _settled(post: Planned) -> Reading:
    return [part for part in post[1] if isinstance(part, Part)]


def _chat_size(post: Planned) -> int | None:
    """The room that a short text takes in a batch. None for any other post."""
    size = 1
    for part in post[1]:
        if not isinstance(part, Part) or part.signals:
            return None
        size += sum(len(passage.text.encode()) for passage in part.passages) // _UNIT_BYTES
    return size if size <= _LONGEST_CHAT else None
