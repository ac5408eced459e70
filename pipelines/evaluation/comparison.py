"""A comparison's figures, as plain values: each entry's intervals, and its paired difference from the first."""

from collections.abc import Sequence
from typing import Any

from hatesift.pipelines.evaluation.entries import Entry
from hatesift.pipelines.evaluation.measures import WITH_INTERVALS, intervals, resampled
from hatesift.pipelines.evaluation.metrics import task_metrics


def side_by_side(entries: Sequence[Entry], notes: Sequence[str]) -> dict[str, Any]:
    rows: list[dict[str, Any]] = []
    draws, first = [], entries[0].scores
    for entry, settings in zip(entries, _differing(entries), strict=True):
        figures, drawn = entry.figures, {}
        if scores := entry.scores:
            drawn = resampled(scores.task, scores.chances, scores.targets)
            figures = task_metrics(scores.task, scores.chances, scores.targets) | {"intervals": intervals(drawn)}
        row = {"name": entry.name, "model": entry.model, "data": entry.data, "settings": settings, "ms": entry.ms}
        row |= {name: figures.get(name) for name in ("posts", *WITH_INTERVALS)}
        rows.append(row | {"intervals": figures.get("intervals", {}), "differences": {}})
        draws.append(drawn)
        if len(rows) > 1 and scores and first and scores.pairs_with(first):
            # Both were resampled by the same draws, so what they share of a draw's luck cancels out.
            gaps = intervals({name: drawn[name] - draws[0][name] for name in WITH_INTERVALS})
            rows[-1]["differences"] = {
                name: {"by": row[name] - rows[0][name], "interval": [low, high], "clear": low > 0 or high < 0}
                for name, (low, high) in gaps.items()
            }
    return {"rows": rows, "notes": list(notes)}


def _differing(entries: Sequence[Entry]) -> list[dict[str, str]]:
    """For each entry, the keys of its recipe that are not as in the first's. A section that is off is one key."""
    first, found = entries[0].settings, []
    for entry in entries:
        own = entry.settings if first else {}
        keys = [key for key in own if key != "name" and not key.endswith("revision") and own[key] != first.get(key)]
        on = sorted({off for off, value in first.items() if value == "None" and off not in own}) if own else []
        plain = [key for key in keys if not key.startswith(tuple(f"{section}." for section in on))]
        found.append(dict.fromkeys(on, "on") | {key: "off" if own[key] == "None" else own[key] for key in plain})
    return found
