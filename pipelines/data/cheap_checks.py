"""The checks that need no decoding. They keep about twenty bytes for each row."""

from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hatesift.core.errors import InputError
from hatesift.core.post import Post
from hatesift.core.storage import is_uri
from hatesift.core.tasks import Label, clean_label
from hatesift.pipelines.data.rows import Row, Split, stable_hash

EXAMPLES = 5
SPLIT_ORDER: tuple[Split | None, ...] = (None, "train", "validation", "test")
# By the attribute of CheapChecks that counts each.
FAULTS = {
    "bad_rows": "Rows that could not be read",
    "bad_labels": "Labels that could not be read",
    "empty_posts": "Rows with neither text nor media",
    "missing_media": "Rows with a missing media file",
}


@dataclass
class Finding:
    """How many rows have one kind of fault, and where the first few are."""

    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, example: str) -> None:
        self.count += 1
        if len(self.examples) < EXAMPLES:
            self.examples.append(example)

    def warning(self, what: str) -> list[str]:
        return [f"{what}: {self.count:,}. First: {self.examples[0]}"] if self.count else []


class _Places:
    """Each post's `where`, with a file's name kept once and not for each of its lines."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._name_of, self._line_of = array("I"), array("I")

    def add(self, where: str) -> None:
        name = where.rstrip("0123456789")
        line = where[len(name) :]
        if not 0 < len(line) < 10 or line[0] == "0":
            name, line = where, "0"
        if name not in self._names[-1:]:
            self._names.append(name)
        self._name_of.append(len(self._names) - 1)
        self._line_of.append(int(line))

    def __getitem__(self, index: int) -> str:
        return f"{self._names[self._name_of[index]]}{self._line_of[index] or ''}"


class CheapChecks:
    """Feed it every row with `add`. Its arrays have one entry for each row that holds a post."""

    def __init__(self, tasks: Iterable[str]) -> None:
        self.rows = 0
        self.bad_rows, self.bad_labels, self.missing_media, self.empty_posts = (Finding() for _ in range(4))
        self.label_counts: dict[str, Counter[str]] = {task: Counter() for task in tasks}
        self.empty_labels = {task: Finding() for task in self.label_counts}
        self.contents, self.splits = array("Q"), array("B")
        # A hash of each post's label, which is 0 where it has none.
        self.labels = {task: array("I") for task in self.label_counts}
        self._places = _Places()

    def add(self, row: Row, media_hashes: Sequence[str] | None = None) -> None:
        """Without `media_hashes`, two items are the same only if their paths are."""
        self.rows += 1
        if row.post is None:
            self.bad_rows.add(f"{row.where}: {row.error}")
            return
        self._places.add(row.where)
        self.splits.append(SPLIT_ORDER.index(row.split))
        text, items = (row.post.text or "").strip(), [item for _, item in row.post.media()]
        self.contents.append(stable_hash(repr((text, row.post.context, media_hashes or items))))
        if not text and not items:
            self.empty_posts.add(row.where)
        if items and has_missing_media(row.post):
            self.missing_media.add(row.where)
        for task, counts in self.label_counts.items():
            label = self._label(row, task)
            self.labels[task].append(0 if label is None else stable_hash(repr(label)) % (2**32 - 1) + 1)
            for name in _names(label):
                counts[name] += 1

    def _label(self, row: Row, task: str) -> Label:
        try:
            label = clean_label(row.fields.get(task))
        except (ValueError, TypeError) as error:
            cause = error if isinstance(error, InputError) else "A label's share of votes must be a number."
            self.bad_labels.add(f"{row.where}: {cause}")
            return None
        if label is None:
            self.empty_labels[task].add(row.where)
        return label

    def split_counts(self) -> dict[str, int]:
        return {SPLIT_ORDER[code] or "none": count for code, count in sorted(Counter(self.splits).items())}

    def _paired(self, posts: np.ndarray, others: np.ndarray) -> Finding:
        pairs = zip(posts[:EXAMPLES], others[:EXAMPLES], strict=True)
        return Finding(len(posts), [f"{self._places[post]} and {self._places[other]}" for post, other in pairs])

    def repeats(self) -> Finding:
        """The posts that are copies of an earlier one."""
        first = _first_of(np.asarray(self.contents))
        copies = np.flatnonzero(first != np.arange(len(first)))
        return self._paired(copies, first[copies])

    def leaks(self, groups: np.ndarray | None = None, posts: np.ndarray | None = None) -> dict[str, Finding]:
        """For each pair of splits, the posts of the later that are in one group with a post of the earlier.

        `groups` holds the group of each of `posts`. By default a group is all the copies of one post.
        """
        groups = np.asarray(self.contents) if groups is None else groups
        posts = np.arange(len(groups)) if posts is None else posts
        splits = np.asarray(self.splits)[posts]
        found = {}
        for later, earlier in ((3, 1), (2, 1), (3, 2)):
            known, first = np.unique(groups[splits == earlier], return_index=True)
            leaked = np.flatnonzero((splits == later) & np.isin(groups, known))
            leaked = leaked[np.unique(posts[leaked], return_index=True)[1]]
            others = posts[splits == earlier][first[np.searchsorted(known, groups[leaked])]]
            found[f"{SPLIT_ORDER[later]} in {SPLIT_ORDER[earlier]}"] = self._paired(posts[leaked], others)
        return found

    def conflicts(self) -> dict[str, Finding]:
        """By task, the posts whose label differs from that of their first labelled copy."""
        found = {}
        for task, hashes in self.labels.items():
            labels = np.asarray(hashes)
            posts = np.flatnonzero(labels)
            first = posts[_first_of(np.asarray(self.contents)[posts])]
            differs = labels[posts] != labels[first]
            found[task] = self._paired(posts[differs], first[differs])
        return found

    def warnings(self) -> list[str]:
        found = {
            **{what: getattr(self, name) for name, what in FAULTS.items()},
            **{f"Rows with no label for '{task}'": finding for task, finding in self.empty_labels.items()},
            **{f"Exact duplicates, {pair}": finding for pair, finding in self.leaks().items()},
            **{f"Duplicates whose labels for '{task}' differ": each for task, each in self.conflicts().items()},
        }
        return [line for what, finding in found.items() for line in finding.warning(what)]


def has_missing_media(post: Post) -> bool:
    try:
        return any(isinstance(item, str) and not is_uri(item) and not Path(item).is_file() for _, item in post.media())
    except OSError:
        return True


def _names(label: Label) -> Sequence[str]:
    if isinstance(label, dict):
        return [name for name, share in label.items() if share == max(label.values())]
    return () if label is None else [label] if isinstance(label, str) else label or ["(none)"]


def _first_of(keys: np.ndarray) -> np.ndarray:
    """For each key, the index at which it first occurs."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]
