"""Shows a comparison: as text for a terminal, and as one HTML page that needs nothing else."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter

from hatesift.core.printable import printable
from hatesift.pipelines.evaluation.report import drawing, page
from hatesift.pipelines.evaluation.speed import milliseconds

TITLES = {
    "macro_f1": "Macro-F1",
    "auroc": "AUROC",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
}
_ON_TERMINAL, _NAME_CHARS = ("macro_f1", "auroc", "accuracy"), 64
# Told apart with most kinds of colour blindness. Past these, the lines are dashed.
_COLOURS = ["#1d2733", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c6d31"]
_DASHES = ["-", "--", ":"]


def as_text(comparison: dict[str, Any]) -> str:
    rows, heads = comparison["rows"], [TITLES[name] for name in _ON_TERMINAL]
    table = [["", "Posts", *heads, "ms a post"]]
    for row in rows:
        figures = [_with_interval(row[name], row["intervals"].get(name), "") for name in _ON_TERMINAL]
        table.append([row["name"], f"{row['posts']:,}" if row["posts"] else "–", *figures, milliseconds(row["ms"])])
    parts = [_aligned(table)]
    if paired := [row for row in rows if row["differences"]]:
        table = [["", *heads]]
        for row in paired:
            gaps = [row["differences"].get(name) for name in _ON_TERMINAL]
            cells = [
                _with_interval(gap["by"], gap["interval"], "+") + "*" * gap["clear"] if gap else "–" for gap in gaps
            ]
            table.append([row["name"], *cells])
        title = f"Paired differences from {rows[0]['name']} (* where the interval leaves out 0):"
        parts.append(f"{printable(title)}\n{_aligned(table)}")
    return "\n\n".join([*parts, "\n".join(map(printable, comparison["notes"]))]).rstrip()


def _with_interval(value: float | None, interval: list[float] | None, sign: str) -> str:
    if value is None:
        return "–"
    return f"{value:{sign}.3f}" + (f" [{interval[0]:{sign}.3f}, {interval[1]:{sign}.3f}]" if interval else "")


def _aligned(table: list[list[str]]) -> str:
    half = _NAME_CHARS // 2
    for row in table:
        row[0] = printable(row[0] if len(row[0]) <= _NAME_CHARS else f"{row[0][:half]}…{row[0][1 - half :]}")
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in table)


def as_page(comparison: dict[str, Any], title: str) -> str:
    rows = [
        row | {"mark": _mark(at), "colour": _COLOURS[at % len(_COLOURS)], "dash": _DASHES[at // len(_COLOURS) % 3]}
        for at, row in enumerate(comparison["rows"])
    ]
    plots: dict[str, str] = {}
    _radar(plots, [row for row in rows if row["posts"]])
    _quality_against_speed(plots, [row for row in rows if row["ms"] and row["macro_f1"] is not None])
    notes = comparison["notes"]
    return page("comparison.html", title=title, rows=rows, notes=notes, plots=plots, titles=TITLES, ms=milliseconds)


def _mark(at: int) -> str:
    """Letters, since trials have numbers of their own."""
    return chr(ord("A") + at % 26) * (1 + at // 26)


def _radar(plots: dict[str, str], rows: list[dict[str, Any]]) -> None:
    if not rows:
        return
    values = np.array([[row[name] for name in TITLES] for row in rows], float)
    angles, floor = np.linspace(0, 2 * np.pi, len(TITLES) + 1), max(0, np.floor(np.nanmin(values) * 10 - 0.5) / 10)
    with drawing(plots, f"Quality, from {floor:.1f} at the centre to 1", (5.2, 4.4), polar=True) as axes:
        # The automatic layout cuts off the names around a polar plot.
        axes.figure.set_layout_engine("none")
        axes.set_position((0.14, 0.06, 0.62, 0.76))
        axes.set_title(axes.get_title(), y=1.15)
        axes.set(theta_offset=np.pi / 2, theta_direction=-1, ylim=(floor, 1), rlabel_position=36)
        axes.set_xticks(angles[:-1], TITLES.values())
        axes.tick_params("x", pad=14)
        axes.tick_params("y", labelsize=8, colors="grey")
        for row, own in zip(rows, values, strict=True):
            axes.plot(angles, [*own, own[0]], row["dash"], color=row["colour"], label=row["mark"])
        axes.figure.legend(loc="lower right", frameon=False, fontsize=8)


def _quality_against_speed(plots: dict[str, str], rows: list[dict[str, Any]]) -> None:
    if not rows:
        return
    with drawing(plots, "Quality against speed", (5.2, 4.4)) as axes:
        times, marks = [row["ms"] for row in rows], defaultdict(list)
        axes.set(xlabel="ms a post (left is faster)", ylabel="Macro-F1", xscale="log")
        axes.set_xlim(min(times) / 2, max(times) * 2)
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
        axes.xaxis.set_major_formatter("{x:g}")
        for row in rows:
            place = row["ms"], row["macro_f1"]
            if interval := row["intervals"].get("macro_f1"):
                axes.vlines(row["ms"], *interval, color=row["colour"], alpha=0.5)
            axes.plot(*place, "o", color=row["colour"])
            marks[row["ms"], round(row["macro_f1"], 3)].append(row["mark"])
        for place, own in marks.items():
            axes.annotate(" ".join(own), place, (6, 4), textcoords="offset points")
