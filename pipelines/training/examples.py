"""Streams a corpus from storage as examples, with each training worker taking an equal part."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hatesift.core.reading import Reading, Span
from hatesift.core.recipe import Recipe
from hatesift.core.tasks import Tasks
from hatesift.pipelines.packing import unpack
from hatesift.pipelines.shards import read_table
from hatesift.pipelines.training.split import TRAIN, Corpus

# How much is shuffled at once. A corpus that fits is also kept in memory between epochs.
BUFFER_BYTES = 2**29
_ROW_BYTES = 2000


@dataclass(slots=True)
class Example:
    reading: Reading
    target: np.ndarray  # [keys], NaN where the label is missing
    teacher: np.ndarray | None
    rationale: list[Span] | None
    language: str | None
    source: int
    size: int
    domain: str | None = None
    # For each part, the senses of an altered copy of its media.
    altered: Reading | None = None


class Examples:
    def __init__(self, recipe: Recipe, corpus: Corpus) -> None:
        self._corpus, self._tasks = corpus, Tasks(corpus.tasks)
        self._shares = [source.share for source in recipe.data]
        self._by_column = bool(recipe.train.domain and recipe.train.domain.column)
        self._kept: dict[int, list[Example]] = {}
        self._kept_bytes = 0

    def per_epoch(self) -> int:
        return sum(len(rows) for _, rows in self._plan(TRAIN, np.random.default_rng(0)))

    def stream(self, side: int, seed: list[int] | None = None, rank: int = 0, world: int = 1) -> Iterator[Example]:
        """This worker's part of one side. With a seed, it is one epoch's draw, and all parts are equally long."""
        plan = self._plan(side, None if seed is None else np.random.default_rng(seed))
        total = sum(len(rows) for _, rows in plan)
        start = total * rank // world
        end = total * (rank + 1) // world if seed is None else start + total // world
        passed = 0
        for shard, rows in plan:
            if len(own := rows[max(0, start - passed) : max(0, end - passed)]):
                examples = self._read(shard)
                yield from (examples[row] for row in own)
            passed += len(rows)

    def _plan(self, side: int, random: np.random.Generator | None) -> list[tuple[int, np.ndarray]]:
        plan = [(index, np.flatnonzero(sides == side)) for index, sides in enumerate(self._corpus.sides)]
        if random is None:
            return plan
        drawn = []
        for index in random.permutation(len(plan)).tolist():
            rows, share = plan[index][1], self._shares[self._corpus.shards[index].source]
            drawn.append((index, random.permutation(rows)[: int(np.ceil(share * len(rows)))]))
        return drawn

    def _read(self, index: int) -> list[Example]:
        if index in self._kept:
            return self._kept[index]
        shard = self._corpus.shards[index]
        rows = read_table(shard.uri).to_pylist()
        targets = {labels: self._tasks.targets(json.loads(labels)) for labels in {row["labels"] for row in rows}}
        examples = [
            Example(
                unpack(row["reading"], row["arrays"]),
                targets[row["labels"]],
                row["teacher"] and np.array(row["teacher"], np.float32),
                row["rationale"] and json.loads(row["rationale"]),
                row["language"],
                shard.source,
                _ROW_BYTES + len(row["reading"]) + len(row["arrays"]) + len(row["altered_arrays"] or ""),
                row["domain"] if self._by_column else str(shard.source),
                row["altered"] and unpack(row["altered"], row["altered_arrays"]),
            )
            for row in rows
        ]
        if self._kept_bytes < BUFFER_BYTES:
            self._kept[index] = examples
            self._kept_bytes += sum(example.size for example in examples)
        return examples


def buffers(examples: Iterator[Example], multiple: int = 1) -> Iterator[list[Example]]:
    """As many examples as may be held at once. All buffers but the last are a `multiple` long."""
    held, size = [], 0
    for example in examples:
        held.append(example)
        size += example.size
        if size >= BUFFER_BYTES and len(held) % multiple == 0:
            yield held
            held, size = [], 0
    if held:
        yield held
