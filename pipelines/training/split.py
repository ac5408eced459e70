"""Settles a prepared set's tasks, and decides which rows train, validate and test."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np

from hatesift.core.errors import InputError
from hatesift.core.recipe import Recipe
from hatesift.core.tasks import Label, Task, clean_label
from hatesift.pipelines.features import Prepared, Shard
from hatesift.pipelines.progress import Faults
from hatesift.pipelines.shards import read_table

TRAIN, VALIDATION, TEST, UNSET, LEFT_OUT = range(5)
_SIDES = {"train": TRAIN, "validation": VALIDATION, "test": TEST, None: UNSET}
_FEWEST_POSTS = 4


@dataclass
class Corpus:
    """A prepared set as training sees it. It holds one byte for each row: the rows themselves stay in storage."""

    shards: list[Shard]
    sides: list[np.ndarray]
    tasks: dict[str, Task]
    fingerprint: str
    on_gpu: bool

    def count(self, side: int) -> int:
        return sum(int((sides == side).sum()) for sides in self.sides)


def survey(recipe: Recipe, prepared: Prepared) -> Corpus:
    seen: dict[str, dict[str, Label]] = {task: {} for task in recipe.tasks}
    faults, fingerprint = Faults(), hashlib.sha256()
    contents, sides, strata = [], [], []
    stratum_of: dict[str, int] = {}
    for shard in prepared.shards:
        columns = read_table(shard.uri, ["where", "split", "labels", "content", "error"]).to_pydict()
        fingerprint.update(json.dumps([columns[name] for name in ("split", "labels", "content")]).encode())
        own = np.array([_SIDES[split] for split in columns["split"]], np.int8)
        for index, error in enumerate(columns["error"]):
            if error:
                faults.add(columns["where"][index], error)
                own[index] = LEFT_OUT
        stratum = {}
        for labels in dict.fromkeys(columns["labels"]):
            values = json.loads(labels)
            for task, value in values.items():
                seen[task].setdefault(str(value), clean_label(value))
            stratum[labels] = stratum_of.setdefault(str(next(iter(values.values()))), len(stratum_of))
        contents.append(np.array(columns["content"], np.uint64))
        strata.append(np.array([stratum[labels] for labels in columns["labels"]], np.int32))
        sides.append(own)
    faults.report("left out, as a part could not be read")

    tasks = {name: task.settled(name, list(seen[name].values())) for name, task in recipe.tasks.items()}
    for name, task in tasks.items():
        for label in seen[name].values():
            task.target(name, label)  # Refuses a label that the task does not have, before training starts.
    settings = recipe.train
    shares = settings.validation_share, settings.test_share
    assigned = assign(np.concatenate(contents), np.concatenate(strata), np.concatenate(sides), shares, settings.seed)
    by_shard = np.split(assigned, np.cumsum([shard.rows for shard in prepared.shards])[:-1])
    return Corpus(prepared.shards, by_shard, tasks, fingerprint.hexdigest()[:16], prepared.on_gpu)


def assign(
    contents: np.ndarray, strata: np.ndarray, sides: np.ndarray, shares: tuple[float, float], seed: int
) -> np.ndarray:
    """Gives each unset row a side: stratified by label, with posts of equal content on one side.

    The data's own sides are kept, except that validation rows come out of training when there are none.
    """
    sides = sides.copy()
    _, first, group = np.unique(contents, return_index=True, return_inverse=True)
    group_side = np.full(len(first), UNSET, np.int8)
    for side in (TRAIN, VALIDATION, TEST):
        group_side[group[sides == side]] = side
    random = np.random.default_rng(seed)

    def draw(groups: np.ndarray, share: float, side: int) -> None:
        # Evenly spaced picks from groups sorted by label give each label its share, however rare it is.
        groups = random.permutation(groups)
        groups = groups[np.argsort(strata[first[groups]], kind="stable")]
        labels = len(np.unique(strata[first[groups]]))
        wanted = min(max(round(share * len(groups)), min(labels, 2)), len(groups) // 2) if share else 0
        group_side[groups[((np.arange(wanted) + 0.5) * len(groups) / max(wanted, 1)).astype(int)]] = side

    def unset_groups() -> np.ndarray:
        groups = np.unique(group[sides == UNSET])
        return groups[group_side[groups] == UNSET]

    validation_share, test_share = shares
    if not (sides == TEST).any():
        draw(unset_groups(), test_share, TEST)
        validation_share /= max(1 - test_share, validation_share, 1e-9) if (sides == UNSET).any() else 1
    draw(unset_groups(), validation_share, VALIDATION)
    group_side[unset_groups()] = TRAIN
    sides[sides == UNSET] = group_side[group[sides == UNSET]]
    if not (sides == VALIDATION).any():
        draw(np.flatnonzero(group_side == TRAIN), shares[0], VALIDATION)
        sides[(sides == TRAIN) & (group_side[group] == VALIDATION)] = VALIDATION
    if (sides == TRAIN).sum() < _FEWEST_POSTS or not (sides == VALIDATION).any():
        raise InputError(
            f"Too few distinct posts to train on: {(sides == TRAIN).sum()} for training and "
            f"{(sides == VALIDATION).sum()} for validation. At least {_FEWEST_POSTS} and 1 are needed."
        )
    return sides
