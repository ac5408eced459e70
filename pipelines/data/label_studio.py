"""Label Studio's exports: one post for each task, with its annotators' votes merged."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any
from urllib.parse import unquote

from hatesift.pipelines.data.rows import Fault, Record

_BOOKKEEPING = ("annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement")


def is_export(names: Collection[str]) -> bool:
    return _is_nested(names) or all(name in names for name in ("id", "annotator", "annotation_id"))


def _is_nested(names: Collection[str]) -> bool:
    return "data" in names and "annotations" in names


def merged_records(records: Iterable[Record], names: Collection[str], own: Collection[str]) -> Iterator[Record]:
    """`own` are the columns of a flat export that belong to the post. Any other may be a question."""
    if not _is_nested(names):
        yield from _merge_flat(records, [name for name in names if name not in (*own, *_BOOKKEEPING)])
        return
    for where, task in records:
        try:
            yield where, task if isinstance(task, Fault) else _merge_task(task)
        except KeyError, TypeError, AttributeError:
            yield where, Fault("Not a Label Studio task.", {"id": task.get("id")} if isinstance(task, dict) else {})


def majority(votes: list[Any]) -> Any:
    """The commonest answer, and None on a tie. Where several may be ticked, those that most annotators ticked."""
    if any(isinstance(vote, list) for vote in votes):
        ticks = Counter(tick for vote in votes for tick in (vote if isinstance(vote, list) else [vote]))
        return sorted(tick for tick, count in ticks.items() if 2 * count > len(votes))
    top = Counter(votes).most_common(2)
    return top[0][0] if len(top) == 1 or (top and top[0][1] > top[1][1]) else None


def _merged(data: Mapping[str, Any], answers: Mapping[str, list[Any]]) -> dict[str, Any]:
    record = {name: _local_path(value) for name, value in data.items()}
    for question, votes in answers.items():
        record[question] = majority(votes)
        record["votes" if question == "label" else f"{question}_votes"] = votes
    return record


def _local_path(value: Any) -> Any:
    """Label Studio's own addresses for files, made relative to the export."""
    if isinstance(value, str) and value.startswith(("/data/local-files/?d=", "/data/upload/")):
        return unquote(value.removeprefix("/data/").removeprefix("local-files/?d="))
    return value


def _with_label(answers: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """The only question of a project is its label, whatever it is called."""
    return answers | {"label": next(iter(answers.values()))} if len(answers) == 1 else answers


def _vote(choices: list[Any]) -> Any:
    return choices[0] if len(choices) == 1 else choices


def _merge_task(task: dict[str, Any]) -> dict[str, Any]:
    answers: dict[str, list[Any]] = {}
    for annotation in task["annotations"]:
        for result in () if annotation.get("was_cancelled") else annotation["result"]:
            if "choices" in result.get("value", ()):
                answers.setdefault(result["from_name"], []).append(_vote(result["value"]["choices"]))
    return _merged({"id": task.get("id"), **task["data"]}, _with_label(answers))


def _flat_vote(cell: Any) -> Any:
    if isinstance(cell, str) and cell.startswith('{"choices"'):
        cell = json.loads(cell)
    if isinstance(cell, dict):
        return _vote(cell["choices"]) if "choices" in cell else None
    # Regions and free text are no votes.
    return None if isinstance(cell, list) else cell


def _merge_flat(records: Iterable[Record], questions: list[str]) -> Iterator[Record]:
    """CSV and JSON-MIN exports have a row for each annotation, and a task's rows are adjacent."""

    def task_of(record: Record) -> Any:
        return record[0] if isinstance(record[1], Fault) else record[1].get("id") or record[0]

    for _, group in groupby(records, task_of):
        (where, first), *others = group
        if isinstance(first, Fault):
            yield where, first
            continue
        rows = [first, *(row for _, row in others if isinstance(row, dict))]
        data = {name: cell for name, cell in first.items() if name not in _BOOKKEEPING}
        try:
            votes = {name: [_flat_vote(row.get(name)) for row in rows] for name in questions}
        except json.JSONDecodeError:
            yield where, Fault("A cell of choices is not valid JSON.", data)
            continue
        answers = {name: [vote for vote in cast if vote is not None] for name, cast in votes.items()}
        yield where, _merged(data, _with_label(answers))
