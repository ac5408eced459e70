"""Data for variants of one recipe. Each distinct feature setting is prepared once, and all hold out the same posts."""

import json
from dataclasses import dataclass, replace

import numpy as np

from hatesift.core.errors import InputError
from hatesift.core.recipe import Recipe
from hatesift.pipelines.data.rows import stable_hash
from hatesift.pipelines.features import feature_settings, prepared_on_ray
from hatesift.pipelines.shards import read_table
from hatesift.pipelines.training.split import LEFT_OUT, TEST, TRAIN, VALIDATION, Corpus, survey


@dataclass
class _Rows:
    # Says which row of which table it is, with which labels, however its media were read.
    keys: np.ndarray
    contents: np.ndarray
    trainable: np.ndarray


class Variants:
    def __init__(self, recipe: Recipe, corpus: Corpus, sets_folder: str | None) -> None:
        self._recipe, self._corpus, self._sets_folder = recipe, corpus, sets_folder
        self._corpora = {_key(recipe): corpus}

    def is_prepared(self, variant: Recipe) -> bool:
        return _key(variant) in self._corpora

    def settled(self, variant: Recipe) -> tuple[Recipe, Corpus]:
        """The variant with its tasks settled, and its data. Preparing that may need all of Ray's cores."""
        if (key := _key(variant)) not in self._corpora:
            with prepared_on_ray(variant, self._sets_folder) as prepared:
                self._corpora[key] = self._held_out_alike(variant, survey(variant, prepared))
        corpus = self._corpora[key]
        tasks = {
            name: task.model_copy(update={"weight": variant.tasks[name].weight}) for name, task in corpus.tasks.items()
        }
        fingerprint = corpus.fingerprint
        if variant.train.seed != self._recipe.train.seed:
            # Models with one fingerprint and one seed are taken to have one split, and this split is another seed's.
            fingerprint = f"{stable_hash(f'{fingerprint} {self._recipe.train.seed}'):016x}"
        corpus = replace(corpus, tasks=tasks, fingerprint=fingerprint)
        return variant.model_copy(update={"tasks": tasks}, deep=True), corpus

    def _held_out_alike(self, variant: Recipe, corpus: Corpus) -> Corpus:
        """Left to itself, a variant would split otherwise: which posts count as equal depends on what it reads."""
        for name, task in self._corpus.tasks.items():
            if (own := corpus.tasks.get(name)) is None or (own.kind, own.labels) != (task.kind, task.labels):
                raise InputError(f"All variants are scored on the task '{name}', so it and its labels must stay.")
        first, first_sides = self._rows(self._recipe, self._corpus), np.concatenate(self._corpus.sides)
        rows = self._rows(variant, corpus)
        sides = np.full(len(rows.keys), LEFT_OUT, np.int8)
        for side in (VALIDATION, TEST):
            sides[np.isin(rows.keys, first.keys[first_sides == side])] = side
        if not np.array_equal(rows.keys[sides == VALIDATION], first.keys[first_sides == VALIDATION]):
            raise InputError("All variants are scored on the recipe's validation posts, so they and their labels stay.")
        # A row that the first recipe lacks may train, unless it is a copy of one that is held out.
        unseen = ~np.isin(rows.contents, rows.contents[sides != LEFT_OUT])
        known = np.isin(rows.keys, first.keys[first_sides == TRAIN])
        sides[(sides == LEFT_OUT) & rows.trainable & (known | unseen)] = TRAIN
        fingerprint = self._corpus.fingerprint
        if not np.array_equal(rows.keys, first.keys):
            fingerprint = f"{stable_hash(fingerprint + corpus.fingerprint):016x}"
        by_shard = np.split(sides, np.cumsum([shard.rows for shard in corpus.shards])[:-1])
        return replace(corpus, sides=by_shard, fingerprint=fingerprint)

    def _rows(self, recipe: Recipe, corpus: Corpus) -> _Rows:
        keys, contents, trainable = [], [], []
        for shard in corpus.shards:
            source = recipe.data[shard.source]
            for row in read_table(shard.uri, ["where", "split", "labels", "content", "error"]).to_pylist():
                labels = json.loads(row["labels"])
                scored = [labels[task] for task in self._recipe.tasks]
                keys.append(stable_hash(json.dumps([source.set or source.path, row["where"], row["split"], scored])))
                contents.append(row["content"])
                trainable.append(row["split"] in (None, "train") and not row["error"])
        return _Rows(np.array(keys, np.uint64), np.array(contents, np.uint64), np.array(trainable))


def _key(recipe: Recipe) -> str:
    unread = {"data": {"__all__": {"share"}}, "tasks": {"__all__": {"weight"}}}
    return feature_settings(recipe) + recipe.model_dump_json(include={"data", "tasks"}, exclude=unread)
