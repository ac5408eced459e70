"""Lays verdicts beside their posts' times, authors and other columns, as one frame."""

import json
from array import array
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from email.utils import parsedate_to_datetime
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from hatesift.core.errors import InputError, unknown
from hatesift.pipelines.data.columns import clean_name
from hatesift.pipelines.data.fingerprints import text_fingerprint
from hatesift.pipelines.data.formats import read_records
from hatesift.pipelines.data.rows import Fault
from hatesift.pipelines.data.tables import HEAD_RECORDS, read_rows

_USUAL_NAMES = {
    "time": ("time", "timestamp", "created_at", "created_utc", "created", "posted_at", "datetime", "date"),
    "author": ("author", "author_id", "user", "user_id", "username", "user_name", "screen_name", "sender", "account"),
}
# Seconds since 1970 that are taken for a time: from 1973 to 2100.
_EARLIEST_S, _LATEST_S = 1e8, 4.1e9


@dataclass
class Sources:
    verdicts: Sequence[str]
    posts: str | None
    zone: tzinfo
    columns: Mapping[str, str] = field(default_factory=dict)
    time: str | None = None
    time_format: str | None = None
    author: str | None = None
    by: Sequence[str] = ()


@dataclass
class Joined:
    """The frames share one index, with a row for each post that has a verdict."""

    # id, flagged, complete, time_s, author, and for flagged posts the fingerprint of their words.
    posts: pd.DataFrame
    scores: pd.DataFrame
    groups: pd.DataFrame
    models: list[str]
    columns: dict[str, str | None]
    without_verdict: int


class _Verdicts:
    def __init__(self, path: str) -> None:
        self.path, self.models = path, Counter[str]()
        self.ids: list[str | None] = []
        self.complete: list[bool] = []
        # For each flagged post, the words found in its media.
        self.flagged: dict[int, str] = {}
        self._scores: dict[str, array[float]] = {}
        for where, record in _records(path):
            try:
                self._add(record)
            except KeyError, TypeError, ValueError, AttributeError:
                raise InputError(f"{where}: Not a verdict. Give a file that `hatesift predict --out` wrote.") from None
        if not self.ids:
            raise InputError(f"{path} holds no verdicts.")
        counts = Counter(self.ids)
        self._by_id = {each: at for at, each in enumerate(self.ids) if each is not None and counts[each] == 1}
        self.ordered_only = len(self._by_id) < len(self.ids) / 2

    def _add(self, record: dict[str, Any]) -> None:
        if record["decision"] not in ("allow", "review", "flag"):
            raise ValueError
        at, scores = len(self.ids), record.get("scores")
        if scores is None:
            names = list(record)
            scores = {
                name.removeprefix("score/"): record[name]
                for name in names[names.index("model") + 1 : names.index("notes")]
            }
        for key, score in scores.items():
            if score not in (None, ""):
                column = self._scores.setdefault(key, array("f"))
                column.extend([np.nan] * (at - len(column)) + [float(score)])
        if record["decision"] == "flag":
            parts = json.loads(record["parts"]) if isinstance(record["parts"], str) else record["parts"]
            self.flagged[at] = " ".join(part.get("text") or "" for part in parts)
        self.ids.append(_key(record.get("id")))
        self.complete.append(str(record["complete"]).lower() == "true")
        self.models[record["model"]] += 1

    def find(self, position: int, post_id: str | None) -> int:
        """The post's verdict, or -1. They are in the posts' order unless either was sorted or filtered since."""
        if position < len(self.ids) and self.ids[position] == post_id:
            return position
        return self._by_id.get(post_id or "", -1)

    def scores(self, rows: list[int]) -> pd.DataFrame:
        columns = {key: pd.Series(np.asarray(column)) for key, column in self._scores.items()}
        return pd.DataFrame(columns).reindex(rows).reset_index(drop=True)


def join(sources: Sources) -> Joined:
    files = [_Verdicts(path) for path in sources.verdicts]
    posts = _posts(sources)
    head = list(islice(posts, HEAD_RECORDS))
    names = {name for _, _, cells in head for name in cells}
    time, author = _column("time", sources.time, names), _column("author", sources.author, names)
    by = {name: _column("by", name, names) or name for name in sources.by}
    rows, groups, seen = [], [], 0
    found: list[list[int]] = [[] for _ in files]
    for seen, (post_id, text, cells) in enumerate(chain(head, posts), 1):
        if (at := files[0].find(seen - 1, post_id)) < 0:
            continue
        for file, own in zip(files, found, strict=True):
            own.append(file.find(seen - 1, post_id))
        flagged = at in files[0].flagged
        fingerprint = text_fingerprint(f"{text} {files[0].flagged[at]}") if flagged else None
        when = seconds(cells.get(time or ""), sources.time_format, sources.zone)
        rows.append((post_id, flagged, files[0].complete[at], when, _text(cells.get(author or "")), fingerprint))
        groups.append([_text(cells.get(name)) for name in by.values()])
    scores = pd.DataFrame(index=range(len(rows)))
    for file, own in zip(files, found, strict=True):
        if max(own, default=-1) < 0 or (file.ordered_only and len(file.ids) != seen):
            raise InputError(
                f"The {len(file.ids):,} verdicts in {file.path} do not match the {seen:,} posts, by id or by order."
            )
        more, model = file.scores(own), next(iter(file.models)).partition("@")[0]
        # Another model's task of the same name is another measure.
        tasks = {key.partition("/")[0] for key in scores}
        more.columns = [f"{model} {key}" if key.partition("/")[0] in tasks else key for key in more]
        scores[more.columns] = more
    frame = pd.DataFrame(rows, columns=["id", "flagged", "complete", "time_s", "author", "fingerprint"])
    if time and frame.time_s.isna().all():
        raise InputError(f"No time in the column '{time}' could be read. Give its --time-format, such as '%d/%m/%Y'.")
    models = [model for file in files for model in file.models]
    columns = {"time": time, "author": author}
    return Joined(frame, scores, pd.DataFrame(groups, columns=list(by)), models, columns, seen - len(rows))


def seconds(cell: Any, layout: str | None, zone: tzinfo) -> float:
    """Since 1970, or NaN. Days and months in an unknown order are not guessed."""
    text = str(cell).strip()
    readers = [datetime.fromisoformat, parsedate_to_datetime]
    if layout and not isinstance(cell, datetime):
        readers = [lambda text: datetime.strptime(text, layout)]
    elif len(text) > len("20270102"):
        with suppress(ValueError):
            # Seconds, or their thousandths, millionths or billionths.
            scaled = (float(text) / 1000**power for power in range(4))
            return next((each for each in scaled if _EARLIEST_S <= each <= _LATEST_S), np.nan)
    for read in readers:
        with suppress(ValueError, OverflowError):
            moment = read(text)
            found = moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
            return found if _EARLIEST_S <= found <= _LATEST_S else np.nan
    return np.nan


def _records(path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    # A table's header is found by its column of text, for which `decision` stands in.
    for where, record in read_records(path, {"text": "decision"}):
        if isinstance(record, Fault):
            raise InputError(f"{where}: {record.cause}")
        yield where, record


def _posts(sources: Sources) -> Iterator[tuple[str | None, str, dict[str, Any]]]:
    """Each post's id, text and other cells. With no table of posts, the verdicts may carry those themselves."""
    if sources.posts is None:
        for _, record in _records(sources.verdicts[0]):
            cells = {clean_name(name): cell for name, cell in record.items()}
            yield _key(record.get("id")), str(cells.get("text") or ""), cells
        return
    for row in read_rows(sources.posts, sources.columns):
        post, cells = row.post, {"split": row.split} if row.split else {}
        if post:
            cells |= {clean_name(name): cell for name, cell in (post.metadata or {}).items()}
            cells |= {"language": post.language} if post.language else {}
        yield _key(post.id if post else row.id), (post and post.text) or "", cells | row.fields


def _column(role: str, given: str | None, names: set[str]) -> str | None:
    if given is None:
        return next((name for name in _USUAL_NAMES[role] if name in names), None)
    if clean_name(given) not in names:
        raise InputError(f"{unknown(f'--{role} column', given, names)} The posts' own table goes in --posts.")
    return clean_name(given)


def _text(cell: Any) -> str | None:
    if cell is None or cell == "" or cell != cell:
        return None
    return (
        (json.dumps(cell, default=str) if isinstance(cell, list | dict) else str(cell))
        .encode(errors="replace")
        .decode()
    )


def _key(post_id: Any) -> str | None:
    """The same whether it went through JSON or CSV, which puts an apostrophe before a formula."""
    text = _text(post_id)
    return text[1:] if text and text[:2] in ("'=", "'+", "'-", "'@") else text
