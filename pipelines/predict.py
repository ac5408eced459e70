"""Judges a stream of rows: in this process when they are few, and on Ray Data when they are many."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa

from hatesift.core.environment import cores
from hatesift.core.post import Post
from hatesift.core.reading import Reading, failed
from hatesift.core.verdict import Explain
from hatesift.encoders.media import MediaReader
from hatesift.fusion.decide import Header
from hatesift.fusion.detector import Detector
from hatesift.fusion.locate import Pinned
from hatesift.pipelines import shards
from hatesift.pipelines.cache import CachedMediaReader
from hatesift.pipelines.cluster import on_cluster, ray_session
from hatesift.pipelines.data.rows import Row
from hatesift.pipelines.data.sources import with_metadata
from hatesift.pipelines.progress import Faults, progress_bar

# Most of a minute's work for two cores. Below that, starting Ray costs more than it can save.
_SHARDS_WITHOUT_RAY = 12


@dataclass(frozen=True)
class Judging:
    model: Pinned
    explain: Explain = False
    # Whether what is read from media is kept in the feature cache. Plain prediction keeps no content.
    cached: bool = False


def verdict_lines(judging: Judging, rows: Iterable[Row], faults: Faults, use_ray: bool | None = None) -> Iterator[str]:
    """One verdict as JSON for each row, in order. A bad row's verdict says what is wrong with it."""
    columns = judging.model.open().recipe.extras.columns
    batches = shards.in_shards((with_metadata(row, columns) for row in rows), lambda row: row.post)
    first = []
    if use_ray is None:
        for batch in batches:
            first.append(batch)
            if len(first) > (1 if on_cluster() else _SHARDS_WITHOUT_RAY):
                use_ray = True
                break
    # Popped, so that rows that have been judged can be freed.
    pending = chain((first.pop(0) for _ in range(len(first))), batches)
    for results in _on_ray(judging, pending, bool(columns)) if use_ray else _here(judging, pending):
        for result in results:
            if result["fault"]:
                faults.add(result["where"], result["fault"])
            yield result["line"]


class _Judge:
    def __init__(self, judging: Judging, threads: int = 1) -> None:
        folder = judging.model.open()
        media = (CachedMediaReader if judging.cached else MediaReader)(folder.recipe, threads)
        self.detector, self._explain = Detector(folder, threads, media), judging.explain

    def results(self, rows: list[Row]) -> Iterator[dict[str, Any]]:
        verdicts = self.detector.judge(map(self._read, rows), explain=self._explain)
        for row, verdict in zip(rows, verdicts, strict=True):
            fault = None if verdict.complete else next(part.note for part in verdict.parts if part.note)
            yield {"where": fault and row.where, "fault": fault, "line": verdict.model_dump_json()}

    def _read(self, row: Row) -> tuple[Header, Reading]:
        if row.post is None:
            return Header(row.id, None), [failed("text", str(row.error))]
        return Header(row.post.id, row.post.language), self.detector.read(row.post)

    def __call__(self, shard: str) -> str:
        rows = [
            Row(
                each["where"],
                each["post"] and Post.model_validate_json(each["post"]),
                each["error"],
                json.loads(each["id"]),
            )
            for each in shards.read_table(shard).to_pylist()
        ]
        shards.write_table(pa.Table.from_pylist(list(self.results(rows))), made := f"{shard}.verdicts")
        return made


def _here(judging: Judging, batches: Iterable[list[Row]]) -> Iterator[Iterable[dict[str, Any]]]:
    judge = _Judge(judging, cores())
    with judge.detector:
        yield from map(judge.results, batches)


def _on_ray(judging: Judging, batches: Iterable[list[Row]], metadata: bool) -> Iterator[Iterable[dict[str, Any]]]:
    with shards.scratch_folder() as scratch:
        staged, total = [], 0
        for index, batch in enumerate(batches):
            records = [
                {
                    "where": row.where,
                    "post": row.post and shards.post_json(row.post, metadata=metadata),
                    "error": row.error,
                    "id": "null" if row.post else json.dumps(row.id),
                }
                for row in batch
            ]
            staged.append(f"{scratch}/{index}.parquet")
            shards.write_table(pa.Table.from_pylist(records), staged[-1])
            total += len(batch)
        if not staged:
            return
        with ray_session(), progress_bar("Judging", total) as advance:
            for made in shards.run_on_ray(staged, partial(_Judge, judging)):
                yield (results := shards.read_table(made).to_pylist())
                advance(len(results))
