"""Has Ray Data run pools of actors over shards, sized and placed by what the cluster has."""

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from hatesift.core.capacity import Capacity
from hatesift.core.errors import HatesiftError
from hatesift.core.post import Post
from hatesift.core.recipe import Recipe
from hatesift.encoders.handover import Ahead
from hatesift.encoders.media import MediaReader
from hatesift.fusion.read import plan
from hatesift.pipelines.cluster import capacity

# One encoder leaves a GPU idle while it tokenises, or waits for its next token.
_GPU_SHARE = 0.25
# For a shard's decoded media in the object store: about two hours of sound.
_AHEAD_BYTES = 2**29
# A node takes minutes to start, so one is asked for only if each of its actors would get this many shards.
_SHARDS_FOR_NEW_ACTOR = 8


class Stage(Protocol):
    def decode(self, shard: str) -> Ahead:
        """The part of a shard's work that needs no GPU."""

    def __call__(self, shard: str, ahead: Ahead) -> str:
        """Takes a shard's address, and returns the address of what was made of it."""


def decode_ahead(posts: Sequence[Post], recipe: Recipe, media: MediaReader) -> Ahead:
    ahead, room = Ahead(), _AHEAD_BYTES
    for item in dict.fromkeys(each for post in posts for each in plan(post, recipe) if isinstance(each, tuple)):
        if decoded := media.decode(*item, room):
            ahead[item], room = decoded, room - decoded.size
    return ahead


class _Actor:
    def __init__(self, build: Callable[[], Stage]) -> None:
        self._build = build
        self._stage: Stage | None = None

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        result = {"shard": row["shard"], "index": row["index"], "error": row["error"], "made": b""}
        try:
            self._stage = self._stage or self._build()
            return result if row["error"] else result | {"made": self._work(self._stage, row)}
        except HatesiftError as error:
            # As a value, the message reaches the user without pages of Ray's traceback around it.
            return result | {"error": pickle.dumps(error)}

    def _work(self, stage: Stage, row: dict[str, Any]) -> bytes:
        raise NotImplementedError


class Decode(_Actor):
    def _work(self, stage: Stage, row: dict[str, Any]) -> bytes:
        return pickle.dumps(stage.decode(row["shard"]))


class Encode(_Actor):
    def _work(self, stage: Stage, row: dict[str, Any]) -> bytes:
        return stage(row["shard"], pickle.loads(row["made"]) if row["made"] else {}).encode()


def run_on_ray(shards: Sequence[str], build: Callable[[], Stage], *, encodes: bool, media: bool) -> Iterator[str]:
    """What each shard became, in order. A stage that `encodes` runs on GPUs, if any, and its `media` elsewhere."""
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.ERROR)
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.max_consecutive_actor_init_deaths = 10  # A node may go as its actors start.
    most, now = capacity(), capacity(now=True)
    most.require("This job", 1, 1)

    def pool(room: Callable[[Capacity], float]) -> dict[str, Any]:
        size = int(max(1, min(len(shards), room(most), max(room(now), len(shards) // _SHARDS_FOR_NEW_ACTOR))))
        # With one shard each, few wait on an actor whose node has gone.
        compute = ray.data.ActorPoolStrategy(
            size=size, max_tasks_in_flight_per_actor=1 if len(shards) < 4 * size else 2
        )
        return {"fn_constructor_args": (build,), "compute": compute}

    rows = [{"shard": shard, "index": index, "error": b"", "made": b""} for index, shard in enumerate(shards)]
    dataset = ray.data.from_items(rows, override_num_blocks=len(rows))
    if encodes and most.gpus:
        if media:
            # Unlike Ray Data's own, this strategy keeps off the nodes with GPUs for as long as others have room.
            dataset = dataset.map(Decode, num_cpus=1, scheduling_strategy="DEFAULT", **pool(_decoders))
        # They reserve no CPU, so that decoders on the same node can never keep them from starting.
        dataset = dataset.map(Encode, num_cpus=0, num_gpus=_GPU_SHARE, **pool(_encoders))
    else:
        dataset = dataset.map(Encode, num_cpus=1, **pool(lambda nodes: nodes.cpus))

    # Put in order here. Ray Data would hold all other shards back for one whose actor waits for a node.
    done, due = {}, 0
    for batch in dataset.iter_batches(batch_size=None, prefetch_batches=0, batch_format="pyarrow"):
        for row in batch.to_pylist():
            if row["error"]:
                raise pickle.loads(row["error"])
            done[row["index"]] = row["made"].decode()
        while due in done:
            yield done.pop(due)
            due += 1
    assert due == len(shards)


def _encoders(nodes: Capacity) -> float:
    return nodes.room_for(1, _GPU_SHARE)


def _decoders(nodes: Capacity) -> float:
    return nodes.where(gpus=False).cpus or nodes.cpus - _encoders(nodes)
