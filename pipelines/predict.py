"""Judges a stream of rows: in this process when they are few, and on Ray Data when they are many."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa

from hatesift.core.environment import cores
from hatesift.core.errors import InputError
from hatesift.core.post import Item, Post
from hatesift.core.reading import Reading, failed
from hatesift.core.recipe import Recipe
from hatesift.core.storage import STDIN, absolute, exists, files_under, remove_drafts, remove_folder, stamp
from hatesift.core.verdict import Explain
from hatesift.encoders.handover import Ahead
from hatesift.encoders.media import MediaReader
from hatesift.fusion.decide import Header
from hatesift.fusion.detector import Detector
from hatesift.fusion.locate import Pinned
from hatesift.pipelines import pool, shards
from hatesift.pipelines.cache import CachedMediaReader
from hatesift.pipelines.cluster import capacity, on_cluster, ray_session
from hatesift.pipelines.data.rows import Row, stable_hash
from hatesift.pipelines.data.sources import with_metadata
from hatesift.pipelines.progress import Faults, progress_bar, say
from hatesift.pipelines.sharing import shared_model, with_shared_media

# Most of a minute's work for two cores. Below that, starting Ray costs more than it can save.
_SHARDS_WITHOUT_RAY = 12


@dataclass(frozen=True)
class Judging:
    model: Pinned
    explain: Explain = False
    # Whether what is read from media is kept in the feature cache. Plain prediction keeps no content.
    cached: bool = False
    # Where finished shards wait, if they are to outlast an interruption.
    kept_in: str | None = None


@contextmanager
def resumable(out: str | None) -> Iterator[str | None]:
    """The folder for `Judging.kept_in`. It is the same for the same `out`, and goes once that has been written."""
    folder = shards.storage("unfinished", f"{stable_hash(absolute(out)):016x}") if out and out != STDIN else None
    yield folder
    if folder:
        remove_folder(folder)
        remove_drafts(str(out))


def verdict_lines(judging: Judging, rows: Iterable[Row], faults: Faults, use_ray: bool | None = None) -> Iterator[str]:
    """One verdict as JSON for each row, in order. A bad row's verdict says what is wrong with it."""
    recipe = judging.model.open().recipe
    batches = shards.in_shards((with_metadata(row, recipe.extras.columns) for row in rows), lambda row: row.post)
    first = []
    if use_ray is None:
        for batch in batches:
            first.append(batch)
            if len(first) > (1 if on_cluster() else _SHARDS_WITHOUT_RAY):
                use_ray = True
                break
    # Popped, so that rows that have been judged can be freed.
    pending = chain((first.pop(0) for _ in range(len(first))), batches)
    for results in _on_ray(judging, pending, recipe) if use_ray else _here(judging, pending):
        for result in results:
            if result["fault"]:
                faults.add(result["where"], result["fault"])
            yield result["line"]


class _Judge:
    def __init__(self, judging: Judging, threads: int = 1, on_gpu: bool | None = None) -> None:
        folder = judging.model.open()
        recipe = folder.recipe
        self._media = CachedMediaReader(recipe, threads, on_gpu) if judging.cached else MediaReader(recipe, threads)
        self.detector, self._judging = Detector(folder, threads, self._media), judging

    def results(self, rows: list[Row], ahead: Ahead | None = None) -> Iterator[dict[str, Any]]:
        verdicts = self.detector.judge((self._read(row, ahead) for row in rows), explain=self._judging.explain)
        for row, verdict in zip(rows, verdicts, strict=True):
            fault = None if verdict.complete else next(part.note for part in verdict.parts if part.note)
            yield {"where": fault and row.where, "fault": fault, "line": verdict.model_dump_json()}

    def _read(self, row: Row, ahead: Ahead | None) -> tuple[Header, Reading]:
        if row.post is None:
            return Header(row.id, None), [failed("text", str(row.error))]
        return Header(row.post.id, row.post.language), self.detector.read(row.post, ahead)

    def decode(self, shard: str) -> Ahead:
        rows = _read_rows(shard)
        posts = [] if exists(self._place(shard, rows)) else [row.post for row in rows if row.post]
        return pool.decode_ahead(posts, self.detector.folder.recipe, self._media)

    def __call__(self, shard: str, ahead: Ahead) -> str:
        rows = _read_rows(shard)
        if not exists(made := self._place(shard, rows)):
            shards.write_table(pa.Table.from_pylist(list(self.results(rows, ahead))), made)
        return made

    def _place(self, shard: str, rows: list[Row]) -> str:
        """Named for all that decides the verdicts, so that those of an interrupted run are found again."""
        items = [item for row in rows if row.post for _, item in row.post.media()]
        key = repr([self._judging.model.digest, self._judging.explain, list(map(_stamp, items))])
        folder, _, name = shard.rsplit("/", 2)
        return f"{folder}/verdicts/{stable_hash(key):016x}-{name}"


def _stamp(item: Item) -> object:
    with suppress(InputError, OSError, ValueError):
        return stamp(item) if isinstance(item, str) else None
    return None


def _read_rows(shard: str) -> list[Row]:
    return [
        Row(
            each["where"],
            each["post"] and Post.model_validate_json(each["post"]),
            each["error"],
            json.loads(each["id"]),
        )
        for each in shards.read_table(shard).to_pylist()
    ]


def _here(judging: Judging, batches: Iterable[list[Row]]) -> Iterator[Iterable[dict[str, Any]]]:
    judge = _Judge(judging, cores())
    with judge.detector:
        yield from map(judge.results, batches)


def _on_ray(judging: Judging, batches: Iterable[list[Row]], recipe: Recipe) -> Iterator[Iterable[dict[str, Any]]]:
    with ExitStack() as stack:
        folder = judging.kept_in or stack.enter_context(shards.scratch_folder())
        scratch = stack.enter_context(shards.scratch_folder(f"{folder}/posts"))
        staged, total, media = [], 0, False
        for batch in batches:
            records = [_record(row, folder, metadata=bool(recipe.extras.columns)) for row in batch]
            staged.append(f"{scratch}/{hashlib.sha256(json.dumps(records).encode()).hexdigest()[:32]}.parquet")
            shards.write_table(pa.Table.from_pylist(records), staged[-1])
            total, media = total + len(batch), media or any(row.post and any(row.post.media()) for row in batch)
        if not staged:
            return
        if earlier := len(files_under(f"{folder}/verdicts")):
            say(f"Carrying on from an interrupted run, which judged {earlier:,} shards. There are {len(staged):,}.")
        judging = replace(judging, model=judging.model._replace(name=shared_model(judging.model.name)))
        with ray_session(), progress_bar("Judging", total) as advance:
            for made in pool.run_on_ray(
                staged,
                partial(_Judge, judging, on_gpu=capacity().gpus > 0),
                encodes=media or not recipe.classical,
                media=media,
            ):
                yield (results := shards.read_table(made).to_pylist())
                advance(len(results))


def _record(row: Row, folder: str, *, metadata: bool) -> dict[str, Any]:
    post = row.post and shards.post_json(with_shared_media(row.post, f"{folder}/media"), metadata=metadata)
    return {"where": row.where, "post": post, "error": row.error, "id": "null" if row.post else json.dumps(row.id)}
