"""Gathers the trends, and writes them as JSON, a plot and one HTML page that needs nothing else."""

import base64
import io
import json
import warnings
from importlib.resources import files
from typing import Any

import pandas as pd
from jinja2 import Environment
from matplotlib import dates, rc_context, ticker
from matplotlib.figure import Figure

from hatesift.core.errors import InputError
from hatesift.core.printable import printable
from hatesift.pipelines.data.output import write_files
from hatesift.pipelines.trends.campaigns import bursts, repeat_authors
from hatesift.pipelines.trends.join import Sources, join
from hatesift.pipelines.trends.rates import fitting_period, rates

_MOST_LINES = 8


def trends(sources: Sources, every: str | None, repeats: int, burst_authors: int, burst_s: float) -> dict[str, Any]:
    joined = join(sources)
    posts, (timed, signed) = joined.posts, joined.columns.values()
    if every and not timed:
        raise InputError("--every needs the posts' times. Give their table with --posts, and its column with --time.")
    every = every or fitting_period(posts.time_s)
    return {
        "models": joined.models,
        "posts": len(posts),
        "incomplete": int((~posts.complete).sum()),
        "without_verdict": joined.without_verdict,
        "without_time": int(posts.time_s.isna().sum()),
        "columns": joined.columns,
        "every": every,
        "timezone": str(sources.zone),
        "rates": rates(joined, every, sources.zone),
        # None is "not looked for".
        "repeat_authors": repeat_authors(posts, repeats, sources.zone) if signed else None,
        "bursts": bursts(posts, burst_authors, burst_s, sources.zone) if signed and timed else None,
    }


def write(found: dict[str, Any], folder: str) -> None:
    plot = draw(found)
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["share"] = "{:.1%}".format
    page = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    totals = [each for each in found["rates"] if each["period"] is None]
    contents = {
        "trends.json": json.dumps(found, indent=1, ensure_ascii=False),
        "trends.svg": plot.decode(),
        "report.html": page.render(t=found, totals=totals, plot=base64.b64encode(plot).decode()),
    }
    write_files(folder, contents)


def draw(found: dict[str, Any]) -> bytes:
    """A panel for the measures and one for each grouping: lines over time, or points where there are no times."""
    table = pd.DataFrame(
        found["rates"], columns=["period", "by", "value", "measure", "posts", "count", "rate", "low", "high"]
    )
    table = table[table.period.notna() == bool(found["every"])]
    overall = table[table.by.isna()]
    task = overall.measure.map(lambda key: key.partition("/")[0] if "/" in key else "")
    panels = [(name or "Share of posts", rows, "measure") for name, rows in overall.groupby(task)]
    flagged = table[table.measure == "flagged"]
    panels += [(f"Flagged, by {by}", rows, "value") for by, rows in flagged.groupby("by", sort=False)]
    # Labels are users' text, in which a dollar sign is not mathematics. The viewer's fonts draw it.
    with rc_context({"text.parse_math": False, "svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(9, 2.8 * max(1, len(panels))), layout="constrained")
        for index, (title, rows, name) in enumerate(panels, 1):
            axes = figure.add_subplot(len(panels), 1, index)
            axes.set_title(title, loc="left")
            axes.spines[["top", "right"]].set_visible(False)
            largest = rows.groupby(name, sort=False)["count"].sum().nlargest(_MOST_LINES).index
            series = [(printable(label[:30]), rows[rows[name] == label]) for label in largest]
            (_lines if found["every"] else _points)(axes, series)
        figure.savefig(file := io.BytesIO(), format="svg")
    return file.getvalue()


def _lines(axes: Any, series: list[tuple[str, pd.DataFrame]]) -> None:
    lines = []
    for _, rows in series:
        starts = pd.to_datetime(rows.period)
        lines += axes.plot(starts, rows.rate, marker=".", linewidth=1.4)
        axes.fill_between(starts, rows.low, rows.high, color=lines[-1].get_color(), alpha=0.12, linewidth=0)
    axes.legend(lines, [label for label, _ in series], loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(axes.xaxis.get_major_locator()))
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    axes.set_ylim(bottom=0)


def _points(axes: Any, series: list[tuple[str, pd.DataFrame]]) -> None:
    for place, (_, rows) in enumerate(series):
        axes.hlines(place, rows.low, rows.high, color="C0")
        axes.plot(rows.rate, [place], "o", color="C0")
    axes.set_yticks(range(len(series)), [label for label, _ in series])
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1))
    axes.set_xlim(left=0)
