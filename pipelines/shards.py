"""Cuts a stream of rows into shards of equal cost.

Shards travel through storage, not through the driver, so memory stays flat however large the set is.
"""

import json
import os
import socket
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from hatesift.core.environment import home
from hatesift.core.errors import HatesiftError
from hatesift.core.post import Post, as_uri
from hatesift.core.storage import absolute, filesystem, remove_folder, replacing

# Roughly what each takes to judge, in texts.
_COST = {"image": 100, "audio": 300, "video": 1000}
_SHARD_COST = 4000
_CHARS_PER_TEXT = 200


def storage(*names: str) -> str:
    """A place under HATESIFT_STORAGE, which every node of a cluster must be able to reach."""
    return "/".join([absolute(os.environ.get("HATESIFT_STORAGE") or str(home())), *names])


@contextmanager
def scratch_folder(name: str | None = None) -> Iterator[str]:
    folder = name or storage("scratch", uuid.uuid4().hex)
    try:
        yield folder
    finally:
        remove_folder(folder)


def write_table(table: pa.Table, uri: str) -> None:
    with replacing(uri) as file:
        pq.write_table(table, file, compression="zstd")


def read_table(uri: str, columns: Sequence[str] | None = None) -> pa.Table:
    system, path = filesystem(uri)
    try:
        with system.open_input_file(path) as file:
            return pq.ParquetFile(file).read(columns, use_threads=False)
    except OSError as error:
        raise HatesiftError(
            f"{socket.gethostname()} cannot read {uri}: {error}. Every node must reach HATESIFT_STORAGE, so on a "
            "cluster it is s3://BUCKET/FOLDER or a shared disk."
        ) from None


def cost(post: Post | None) -> int:
    if post is None:
        return 1
    return 1 + len(post.text or "") // _CHARS_PER_TEXT + sum(_COST[modality] for modality, _ in post.media())


def in_shards[T](items: Iterable[T], post_of: Callable[[T], Post | None]) -> Iterator[list[T]]:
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
