"""Shares of posts, with intervals: in all, over time, by target, and by the values of a column."""

from collections.abc import Iterator
from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd

from hatesift.pipelines.trends.join import Joined

# Each period's name in pandas, and about how long it is.
PERIODS = {
    "minute": ("min", 60),
    "hour": ("h", 3600),
    "day": ("D", 86_400),
    "week": ("W", 604_800),
    "month": ("M", 2_630_000),
    "year": ("Y", 31_560_000),
}
TARGET = "predicted target"
_MOST_PERIODS = 100
_MOST_VALUES = 30
_Z = 1.959964


def with_rates(counts: pd.DataFrame, count: str = "count") -> pd.DataFrame:
    """Adds the share of `posts` that `count` is, and its 95% Wilson interval."""
    rate, spread = counts[count] / counts.posts, _Z**2 / counts.posts
    middle, half = (
        (rate + spread / 2) / (1 + spread),
        np.sqrt(spread * rate * (1 - rate) + spread**2 / 4) / (1 + spread),
    )
    return counts.assign(rate=rate.round(6), low=(middle - half).round(6).abs(), high=(middle + half).round(6))


def records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def fitting_period(time_s: pd.Series) -> str | None:
    if time_s.isna().all():
        return None
    fitting = (name for name, (_, length) in PERIODS.items() if time_s.max() - time_s.min() < _MOST_PERIODS * length)
    return next(fitting, "year")


def rates(joined: Joined, every: str | None, zone: tzinfo) -> list[dict[str, Any]]:
    """Among the posts that were checked in full. `period`, `by` and `value` are None in the totals."""
    checked = joined.posts.complete
    answers = _answers(joined)[checked]
    aimed = answers[[key for key in answers if key.startswith("target/")]]
    answers = answers.drop(columns=aimed.columns)
    periods: list[pd.Series | None] = [None]
    if every:
        clock = (
            pd.to_datetime(joined.posts.time_s[checked], unit="s", utc=True).dt.tz_convert(zone).dt.tz_localize(None)
        )
        periods.append(clock.dt.to_period(PERIODS[every][0]).dt.start_time)

    def tables() -> Iterator[pd.DataFrame]:
        for period in periods:
            yield _counted(answers, period, None, None)
            for key in aimed:
                hits = (aimed[key] * answers.flagged).to_frame("flagged")
                yield _counted(hits, period, TARGET, key.removeprefix("target/"))
            for name, values in joined.groups[checked].items():
                values = values.astype(object).fillna("(none)")
                usual = values.isin(values.value_counts().index[:_MOST_VALUES])
                yield _counted(answers, period, str(name), values.where(usual, "(other)"))

    return [record for table in tables() for record in records(with_rates(table))]


def _answers(joined: Joined) -> pd.DataFrame:
    """For each measure, 1 where it holds of a post, 0 where not, and NaN where there is no score."""
    scores, answers = joined.scores, {"flagged": joined.posts.flagged.astype(float)}
    for key in scores:
        task = scores[[each for each in scores if each.partition("/")[0] == key.partition("/")[0]]]
        # Scores that always sum to one are classes, of which a post has its likeliest.
        classes = task.shape[1] > 1 and np.allclose(task.dropna().sum(axis=1), 1, atol=0.01)
        holds = task.fillna(0).idxmax(axis=1) == key if classes else scores[key] > 0.5
        answers["score/flagged" if key == "flagged" else key] = holds.astype(float).where(scores[key].notna())
    return pd.DataFrame(answers)


def _counted(answers: pd.DataFrame, period: pd.Series | None, by: str | None, value: Any) -> pd.DataFrame:
    keys = pd.DataFrame(
        {"period": "" if period is None else period, "value": "" if by is None else value}, answers.index
    )
    grouped = answers.rename_axis(columns="measure").groupby([keys.period, keys.value])
    table = pd.DataFrame({"posts": grouped.count().stack(), "count": grouped.sum().stack().astype(int)}).reset_index()
    table = table[table.posts > 0]
    starts = None if period is None else [start.isoformat() for start in table.period]
    table = table.assign(period=starts, by=by, value=table.value if by else None)
    return table[["period", "by", "value", "measure", "posts", "count"]]
