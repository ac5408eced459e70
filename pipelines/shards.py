"""Cuts a stream of rows into shards of equal cost, and has Ray Data run a pool of actors over them.

Shards travel through storage, not through the driver, so memory stays flat however large the set is.
"""

import json
import logging
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Protocol, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from hatesift.core.environment import home
from hatesift.core.errors import HatesiftError
from hatesift.core.post import Post, as_uri
from hatesift.pipelines.cluster import resources
from hatesift.pipelines.data.storage import absolute, filesystem, replacing

T = TypeVar("T")

# Roughly what each takes to judge, in texts.
_COST = {"image": 100, "audio": 300, "video": 1000}
_SHARD_COST = 4000
_CHARS_PER_TEXT = 200


def storage(*names: str) -> str:
    """A place under HATESIFT_STORAGE, which every node of a cluster must be able to reach."""
    return "/".join([absolute(os.environ.get("HATESIFT_STORAGE") or str(home())), *names])


def exists(uri: str) -> bool:
    system, path = filesystem(uri)
    return system.get_file_info(path).is_file


def remove_folder(uri: str) -> None:
    system, path = filesystem(uri)
    with suppress(FileNotFoundError):
        system.delete_dir(path)


@contextmanager
def scratch_folder() -> Iterator[str]:
    folder = storage("scratch", uuid.uuid4().hex)
    try:
        yield folder
    finally:
        remove_folder(folder)


def write_table(table: pa.Table, uri: str) -> None:
    with replacing(uri) as file:
        pq.write_table(table, file, compression="zstd")


def read_table(uri: str, columns: Sequence[str] | None = None) -> pa.Table:
    system, path = filesystem(uri)
    with system.open_input_file(path) as file:
        return pq.ParquetFile(file).read(columns, use_threads=False)


def cost(post: Post | None) -> int:
    if post is None:
        return 1
    return 1 + len(post.text or "") // _CHARS_PER_TEXT + sum(_COST[modality] for modality, _ in post.media())


def in_shards(items: Iterable[T], post_of: Callable[[T], Post | None]) -> Iterator[list[T]]:
    shard, total = [], 0
    for item in items:
        shard.append(item)
        total += cost(post_of(item))
        if total >= _SHARD_COST:
            yield shard
            shard, total = [], 0
    if shard:
        yield shard


def post_json(post: Post, *, metadata: bool) -> str:
    """Only what a model reads. Media that a table held as bytes becomes a data: URI."""
    fields = post.model_dump(exclude_defaults=True, exclude=set() if metadata else {"metadata"})
    for modality, _ in post.media():
        fields[modality] = [as_uri(item) for item in getattr(post, modality)]
    return json.dumps(fields, ensure_ascii=False)


class Stage(Protocol):
    def __call__(self, shard: str) -> str:
        """Takes a shard's address, and returns the address of what was made of it."""


class _Actor:
    def __init__(self, build: Callable[[], Stage]) -> None:
        self._build = build
        self._stage: Stage | None = None

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        try:
            self._stage = self._stage or self._build()
            return {"made": [self._stage(str(shard)) for shard in batch["item"]], "error": [""] * len(batch["item"])}
        except HatesiftError as error:
            # As a value, the message reaches the user without pages of Ray's traceback around it.
            return {"made": [""], "error": [str(error)]}


def run_on_ray(shards: Sequence[str], build: Callable[[], Stage]) -> Iterator[str]:
    """What each shard became, in order. Each actor has one core, and a GPU where the cluster has any."""
    import ray.data

    cpus, gpus = resources()
    # Decoding needs cores more than encoders need a whole GPU, so up to four actors share each.
    actors = max(1, min(len(shards), cpus, 4 * gpus or cpus))
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    context.enable_progress_bars = context.print_on_execution_start = False
    dataset = ray.data.from_items(list(shards), override_num_blocks=len(shards)).map_batches(
        _Actor,
        fn_constructor_args=(build,),
        batch_size=1,
        compute=ray.data.ActorPoolStrategy(size=actors),
        num_cpus=1,
        num_gpus=0.25 if gpus else 0,
    )
    for batch in dataset.iter_batches(batch_size=None, prefetch_batches=0):
        for made, error in zip(batch["made"], batch["error"], strict=True):
            if error:
                raise HatesiftError(str(error))
            yield str(made)
