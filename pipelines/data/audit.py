"""`hatesift data check`: what is wrong with a set, and which of its rows to keep."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import compress
from typing import Any

import numpy as np
import regex

from hatesift.core.errors import unknown
from hatesift.pipelines.data.agreement import Agreement
from hatesift.pipelines.data.cheap_checks import FAULTS, CheapChecks, Finding, has_missing_media
from hatesift.pipelines.data.fingerprints import IMAGE_DISTANCE, TEXT_DISTANCE, near_groups, text_fingerprint
from hatesift.pipelines.data.output import spooled, write_rows
from hatesift.pipelines.data.probes import Probe, probed
from hatesift.pipelines.data.rows import Row, stable_hash

# A word's edge: any place that is not between two letters of a script that puts spaces between its words.
_LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]"
_EDGE = rf"(?:(?<!{_LETTER})|(?!{_LETTER}))"


@dataclass(frozen=True)
class Filters:
    readable: bool = False
    unique: bool = False
    memes: bool = False
    keywords: Sequence[str] = ()


class _Alike:
    """The fingerprints of texts, or of images, and the post that each belongs to."""

    def __init__(self, distance: int) -> None:
        self._distance = distance
        self._fingerprints, self._posts = bytearray(), array("I")
        self.groups = self.posts = np.zeros(0, np.int64)

    def add(self, post: int, fingerprint: bytes) -> None:
        self._fingerprints += fingerprint
        self._posts.append(post)

    def settle(self) -> None:
        self.groups, self.posts = near_groups(self._fingerprints, self._distance), np.array(self._posts, np.int64)


class Audit:
    """With no `labels`, the column `label` is checked if there is one."""

    def __init__(self, labels: Sequence[str] = (), memes: bool = False, filters: Filters | None = None) -> None:
        self._labels, self._filters = labels, filters or Filters()
        self._reads_writing = memes or self._filters.memes
        self._keywords = None
        if self._filters.keywords:
            self._keywords = regex.compile(rf"(?iV1){_EDGE}\L<words>{_EDGE}", words=self._filters.keywords)
        self._cheap, self._agreement = CheapChecks(labels or ["label"]), Agreement()
        self._texts, self._images = _Alike(TEXT_DISTANCE), _Alike(IMAGE_DISTANCE)
        self._unreadable, self._memes = Finding(), Finding()
        self._columns: set[str] = set()
        # For each post: a hash of all in it that has no fingerprint, and whether it passes all filters but `unique`.
        self._rests, self._passes = array("Q"), array("B")

    def run(self, rows: Iterable[Row], out: str | None = None) -> dict[str, Any]:
        """Returns the report, and writes the rows that pass the filters to `out`."""
        if out is None:
            for _ in self._examine(rows):
                pass
        else:
            write_rows(self._kept_rows(rows), out)
        return self._report() | ({"written": {"path": out, "rows": int(self._kept().sum())}} if out else {})

    def _kept_rows(self, rows: Iterable[Row]) -> Iterator[Row]:
        with spooled(self._examine(rows)) as examined:
            yield from compress(examined, self._kept())

    def _examine(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Yields the rows that hold a post."""
        for row, probes in probed(rows, self._reads_writing):
            self._cheap.add(row, [probe.key for probe in probes])
            self._columns.update(row.fields)
            self._add(row, probes)
            if row.post:
                yield row
        for label in self._labels:
            if label not in self._columns:
                raise unknown("label column", label, self._columns)
        self._texts.settle()
        self._images.settle()

    def _add(self, row: Row, probes: list[Probe]) -> None:
        if row.post is None:
            return
        post, text = len(self._passes), row.post.text or ""
        self._agreement.add(row.fields)
        if fingerprint := text_fingerprint(text):
            self._texts.add(post, fingerprint)
        for probe in probes:
            if probe.fingerprint:
                self._images.add(post, probe.fingerprint)
        others = [probe.key for probe in probes if not probe.fingerprint]
        self._rests.append(stable_hash(repr((row.post.context, others, "" if fingerprint else text.strip()))))

        fault = next((probe.fault for probe in probes if probe.fault), None)
        if fault and not has_missing_media(row.post):
            self._unreadable.add(f"{row.where}: {fault}")
        if is_meme := any(probe.is_meme for probe in probes):
            self._memes.add(row.where)
        words = "\n".join([text, *(probe.writing for probe in probes)])
        self._passes.append(
            not (self._filters.readable and (fault or not (probes or text.strip())))
            and (is_meme or not self._filters.memes)
            and (self._keywords is None or self._keywords.search(" ".join(words.split())) is not None)
        )

    def _likenesses(self) -> np.ndarray:
        """A number for each post, which is the same for posts that are alike in every part."""
        likenesses = np.array(self._rests, np.uint64)
        for seed, alike in enumerate((self._texts, self._images)):
            of_group = np.random.default_rng(seed).integers(2**64, size=len(alike.groups), dtype=np.uint64)
            np.add.at(likenesses, alike.posts, of_group[alike.groups])
        return likenesses

    def _kept(self) -> np.ndarray:
        kept = np.array(self._passes, bool)
        if not self._filters.unique:
            return kept
        # Copies leave the earlier split, so that the test split stays as it was.
        groups = np.unique(self._likenesses(), return_inverse=True)[1]
        splits = np.array(self._cheap.splits)
        latest = np.zeros(len(kept), splits.dtype)
        np.maximum.at(latest, groups[kept], splits[kept])
        posts = np.flatnonzero(kept & (splits == latest[groups]))
        # Posts that are only alike stay when their labels differ: a small change may be what makes one hateful.
        for keys in ([groups, *self._cheap.labels.values()], [self._cheap.contents]):
            table = np.column_stack([np.array(key, np.uint64)[posts] for key in keys])
            posts = np.sort(posts[np.unique(table, axis=0, return_index=True)[1]])
        return np.isin(np.arange(len(kept)), posts)

    def _report(self) -> dict[str, Any]:
        cheap, conflicts = self._cheap, self._cheap.conflicts()
        leaks = {
            "exact": cheap.leaks(),
            "near_text": cheap.leaks(self._texts.groups, self._texts.posts),
            "near_image": cheap.leaks(self._images.groups, self._images.posts),
        }
        labels = {
            task: {
                "counts": dict(counts.most_common()),
                "empty": asdict(cheap.empty_labels[task]),
                "conflicts": asdict(conflicts[task]),
            }
            for task, counts in cheap.label_counts.items()
            if task in self._columns
        }
        return {
            "rows": cheap.rows,
            "splits": cheap.split_counts(),
            "columns": sorted(self._columns),
            "labels": labels,
            "agreement": self._agreement.report(),
            **{name: asdict(getattr(cheap, name)) for name in FAULTS},
            "unreadable_media": asdict(self._unreadable),
            "repeats": asdict(cheap.repeats()),
            "leaks": {kind: {pair: asdict(each) for pair, each in pairs.items()} for kind, pairs in leaks.items()},
            "memes": asdict(self._memes) if self._reads_writing else None,
        }
