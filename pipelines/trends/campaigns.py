"""Who keeps posting what is flagged, and when many post the same."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, tzinfo
from typing import Any

import pandas as pd

from hatesift.pipelines.data.fingerprints import TEXT_DISTANCE, near_groups
from hatesift.pipelines.trends.rates import records, with_rates


def repeat_authors(posts: pd.DataFrame, at_least: int, zone: tzinfo) -> list[dict[str, Any]]:
    """Those with `at_least` so many flagged posts, most first."""
    authors = (
        posts.assign(flagged_s=posts.time_s.where(posts.flagged))
        .groupby("author")
        .agg(
            posts=("flagged", "size"), flagged=("flagged", "sum"), first=("flagged_s", "min"), last=("flagged_s", "max")
        )
    )
    authors = with_rates(authors[authors.flagged >= at_least], "flagged").reset_index()
    found = records(authors.sort_values(["flagged", "rate"], ascending=False))
    return [each | {end: _moment(each[end], zone) for end in ("first", "last")} for each in found]


def bursts(posts: pd.DataFrame, authors: int, within_s: float, zone: tzinfo) -> list[dict[str, Any]]:
    """Runs of near-identical flagged posts in which so many `authors` wrote within the window. Most authors first."""
    flagged = posts.dropna(subset=["fingerprint", "author", "time_s"]).sort_values("time_s", kind="stable")
    flagged = flagged.assign(copy_of=near_groups(b"".join(flagged.fingerprint), TEXT_DISTANCE))
    found = []
    for _, copies in flagged[flagged.groupby("copy_of").author.transform("nunique") >= authors].groupby("copy_of"):
        for start, stop in crowded_runs(copies.time_s.tolist(), copies.author.tolist(), authors, within_s):
            run = copies.iloc[start:stop]
            found.append(
                {
                    "start": _moment(run.time_s.iloc[0], zone),
                    "end": _moment(run.time_s.iloc[-1], zone),
                    "posts": len(run),
                    "authors": run.author.unique().tolist(),
                    "ids": run.id.dropna().tolist(),
                }
            )
    return sorted(found, key=lambda burst: -len(burst["authors"]))


def crowded_runs(
    times: Sequence[float], names: Sequence[str], enough: int, within_s: float
) -> Iterator[tuple[int, int]]:
    """Slices of the sorted `times`: the windows that hold `enough` different names, merged where they overlap."""
    present: Counter[str] = Counter()
    first = start = stop = 0
    for last, time in enumerate(times):
        present[names[last]] += 1
        while time - times[first] > within_s:
            present[names[first]] -= 1
            if not present[names[first]]:
                del present[names[first]]
            first += 1
        if len(present) >= enough:
            if first >= stop:
                if stop:
                    yield start, stop
                start = first
            stop = last + 1
    if stop:
        yield start, stop


def _moment(time_s: float | None, zone: tzinfo) -> str | None:
    return None if time_s is None else datetime.fromtimestamp(time_s, zone).isoformat(timespec="seconds")
