"""Judges labelled posts, and holds what the measures need of each."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hatesift.core.errors import InputError, unknown
from hatesift.core.post import Post
from hatesift.core.sections.training import DataSource, LabelRule
from hatesift.core.tasks import Label, Task, clean_label
from hatesift.fusion.folder import ModelFolder
from hatesift.fusion.locate import Pinned
from hatesift.pipelines.data.output import spooled
from hatesift.pipelines.data.public_sets import PUBLIC_SETS
from hatesift.pipelines.data.rows import SPLITS, Row
from hatesift.pipelines.data.sources import holds_sets, source_rows, with_labels
from hatesift.pipelines.evaluation.groups import mentioned
from hatesift.pipelines.evaluation.sample import Sample
from hatesift.pipelines.predict import Judging, verdict_lines
from hatesift.pipelines.progress import Faults, say

_EXCERPT_CHARS = 400
_SAMPLE_POSTS = 1000


@dataclass
class Selection:
    """Which labelled posts to use."""

    path: str | None
    public_set: str | None = None
    split: str | None = None
    positive: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.public_set or Path(str(self.path)).name


@dataclass
class Judged:
    """One entry for each post that has a label and a score."""

    split: str
    chances: np.ndarray
    targets: np.ndarray
    decisions: np.ndarray
    groups: list[list[str]]
    slices: dict[str, list[str]]
    # Each post's place and the start of its words.
    excerpts: list[tuple[str, str]]
    # Some of the posts, by their index, to make changed copies of.
    sample: dict[int, Post]
    left_out: int
    incomplete: int


class _Survey:
    """The data's splits and columns, and some of the values in its column `label`."""

    def __init__(self) -> None:
        self.splits: set[str] = set()
        self.columns: set[str] = set()
        self.labels: dict[str | float, Label] = {}

    def noted(self, row: Row) -> Row:
        if row.split:
            self.splits.add(row.split)
        self.columns.update(row.fields)
        cell = row.fields.get("label")
        # A class may be a number, which JSON and Parquet do not hold as text.
        if len(self.labels) < 100 and (isinstance(cell, str | int) or (isinstance(cell, float) and cell.is_integer())):
            self.labels[cell] = clean_label(cell)
        return row

    def split(self, asked: str | None) -> str:
        wanted = (asked or ("test" if "test" in self.splits else "all")).lower()
        if wanted != "all" and SPLITS.get(wanted) not in self.splits:
            raise unknown("split", wanted, ["all", *self.splits])
        return SPLITS.get(wanted, wanted)


def judge_labelled(
    model: Pinned, selection: Selection, slices: Sequence[str] = (), use_ray: bool | None = None
) -> Judged:
    folder = model.open()
    source, survey = _source(selection, folder), _Survey()
    # How to read the labels is known only after the last row, and a pipe cannot be read again.
    with spooled(map(survey.noted, source_rows(source, selection.path))) as rows:
        split = survey.split(selection.split)
        source.labels = _rules(selection, folder, source.set, survey)
        return _judge(model, with_labels(rows, source, folder.recipe.tasks), split, slices, use_ray)


def _judge(model: Pinned, labelled: Iterable[Row], split: str, slices: Sequence[str], use_ray: bool | None) -> Judged:
    tasks = model.open().tasks
    slices = [name.strip().lower() for name in slices]
    skipped, incomplete = Faults(), Faults()
    kept: list[tuple[str, np.ndarray, str, Any, list[str]]] = []
    sample = Sample[tuple[int, Post]](_SAMPLE_POSTS)

    def rows() -> Iterator[Row]:
        for row in labelled:
            if row.post is None:
                skipped.add(row.where, str(row.error))
            elif split in ("all", row.split):
                try:
                    target = tasks.targets(row.fields)
                except InputError as error:
                    raise InputError(f"{row.where}: {error}") from None
                if np.isnan(target).all():
                    skipped.add(row.where, "It has no label.")
                    continue
                cells = {**(row.post.metadata or {}), **row.fields, "language": row.post.language, "split": row.split}
                sample.add((len(kept), row.post))
                values = [str(cells[name]) if cells.get(name) is not None else "" for name in slices]
                kept.append((row.where, target, row.post.text or "", cells.get("group"), values))
                seen.update(cells)
                yield row

    seen: set[str] = set()
    scored, chances, decisions, groups, excerpts = [], [], [], [], []
    for index, line in enumerate(verdict_lines(Judging(model, cached=True), rows(), incomplete, use_ray)):
        verdict, (where, _, caption, group, _) = json.loads(line), kept[index]
        if verdict["scores"]:
            words = " ".join(filter(None, [caption, *(part.get("text") for part in verdict["parts"])]))
            scored.append(index)
            chances.append(list(verdict["scores"].values()))
            decisions.append(verdict["decision"])
            groups.append(mentioned(words) if group is None else _groups(group))
            excerpts.append((where, words[:_EXCERPT_CHARS]))
    skipped.report("left out")
    incomplete.report("could not be checked in full")
    if not scored:
        raise InputError("No post has both a label and a score.")
    for name in set(slices) - seen:
        raise unknown("column to slice by", name, seen)
    place = {index: at for at, index in enumerate(scored)}
    return Judged(
        split,
        np.array(chances),
        np.array([kept[index][1] for index in scored]),
        np.array(decisions),
        groups,
        {name: [kept[index][4][at] for index in scored] for at, name in enumerate(slices)},
        excerpts,
        {place[index]: post for index, post in sample.items if index in place},
        skipped.count + len(kept) - len(scored),
        incomplete.count,
    )


def _groups(cell: Any) -> list[str]:
    label = clean_label(cell)
    return [label] if isinstance(label, str) else list(label or ())


def _source(selection: Selection, folder: ModelFolder) -> DataSource:
    name = selection.public_set
    if name is None and selection.path is None:
        raise InputError("Give labelled posts with --data, or a public set with --set.")
    if name is None:
        held = [each for each in PUBLIC_SETS if holds_sets(str(selection.path), [each])]
        own = [each for each in held if each in {source.set for source in folder.recipe.data}]
        if len(own or held) > 1:
            raise InputError(f"{selection.path} holds several public sets. Choose one with --set: {', '.join(held)}.")
        name = next(iter(own or held), None)
    return DataSource(set=name, path=None if name else selection.path, columns=selection.columns)


def _rules(selection: Selection, folder: ModelFolder, name: str | None, survey: _Survey) -> dict[str, LabelRule]:
    """Which columns hold the model's labels. `name` is that of a public set."""
    columns = survey.columns
    # Data that the model was trained on is read by the same rules.
    trained = [each for each in folder.recipe.data if each.set == name and each.labels]
    if trained and (name or len(folder.recipe.data) == 1) and not selection.positive:
        rules = {
            task: rule for task, rule in (trained[0].labels or {}).items() if (rule.column or task).lower() in columns
        }
        if rules:
            return rules
    rules = {task: LabelRule() for task in folder.recipe.tasks if task.lower() in columns}
    deciding = folder.tasks.deciding
    if deciding not in rules and "label" in columns:
        rules[deciding] = LabelRule(column="label")
    if not rules:
        raise unknown("label column", deciding, columns)
    if (
        folder.recipe.tasks[deciding].kind == "binary"
        and deciding in rules
        and (rules[deciding].column or deciding) == "label"
    ):
        rules[deciding].map = _yes_or_no(deciding, set(filter(None, survey.labels.values())), selection.positive)
    return rules


def _yes_or_no(task: str, labels: set[Any], positive: list[str]) -> dict[Any, Any] | None:
    """Reads named classes, such as `hateful` and `normal`, as answers to a yes/no task. None if they are answers."""
    if len(labels) < 2 and not positive:
        named = Task(kind="multilabel").settled("label", labels) if labels - {"0", "1", "true", "false"} else None
    else:
        named = Task().settled("label", labels)
    if not positive and (named is None or named.kind == "binary"):
        return None
    yes = [str(clean_label(label)) for label in positive]
    for label in set(yes) - labels:
        raise unknown("label", label, labels)
    if not yes and named:
        harmful = [label for label in named.labels if label not in (named.harmless or ())]
        yes = [label for label in harmful if task in label] or (harmful if named.harmless and len(harmful) <= 1 else [])
        if harmful and not yes:
            raise InputError(f"Which of {', '.join(named.labels)} mean yes to '{task}'? Say so with --positive LABEL.")
        say(f"Reading {', '.join(yes) or 'no label'} as `{task}`, and the other labels as not.")
    return {label: int(label in yes) for label in labels}
