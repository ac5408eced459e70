"""`hatesift trends`."""

from typing import Annotated

from typer import Argument, Option

from hatesift.commands.data import ColumnOption, column_map


def trends(
    verdicts: Annotated[
        list[str],
        Argument(help="What `predict --out` wrote. Further files add other models' scores, such as sentiment."),
    ],
    posts: Annotated[
        str | None, Option(metavar="PATH", help="The table that was judged, for its other columns.")
    ] = None,
    out: Annotated[str, Option(metavar="DIR", help="Where trends.json, trends.svg and report.html go.")] = "trends",
    by: Annotated[list[str] | None, Option(metavar="COLUMN", help="Give the rates for each of its values.")] = None,
    every: Annotated[str | None, Option(metavar="PERIOD", help="minute, hour, day, week, month or year.")] = None,
    time: Annotated[str | None, Option(metavar="COLUMN", help="By default, one with a usual name.")] = None,
    time_format: Annotated[str | None, Option(metavar="FORMAT", help="As for strptime, such as %d/%m/%Y.")] = None,
    timezone: Annotated[str, Option(metavar="ZONE", help="Of the periods, and of times that state none.")] = "UTC",
    author: Annotated[str | None, Option(metavar="COLUMN", help="By default, one with a usual name.")] = None,
    repeats: Annotated[int, Option(min=1, help="The flagged posts that make a repeat author.")] = 3,
    burst_authors: Annotated[int, Option(min=2, help="The authors that make a burst.")] = 5,
    burst_minutes: Annotated[float, Option(min=0, help="The time within which they must post.")] = 60,
    column: ColumnOption = None,
) -> None:
    """Report rates over time, by target and by any column; repeat authors; and bursts of copies."""
    from zoneinfo import ZoneInfo

    from hatesift.core.errors import InputError, unknown
    from hatesift.pipelines.progress import say
    from hatesift.pipelines.trends import report
    from hatesift.pipelines.trends.join import Sources
    from hatesift.pipelines.trends.rates import PERIODS

    if every and every not in PERIODS:
        raise unknown("period", every, PERIODS)
    if "-" in verdicts and posts in (None, "-"):
        raise InputError("With verdicts on standard input, give the posts' file with --posts.")
    try:
        zone = ZoneInfo(timezone)
    except KeyError, ValueError, OSError:
        raise InputError(f"Unknown time zone '{timezone}'. Give a name such as Europe/Berlin.") from None
    sources = Sources(verdicts, posts, zone, column_map(column), time, time_format, author, by or ())
    found = report.trends(sources, every, repeats, burst_authors, 60 * burst_minutes)
    report.write(found, out)

    for each in found["rates"]:
        if each["period"] is None and each["by"] is None:
            print("{measure}: {rate:.1%} ({low:.1%} to {high:.1%}) of {posts:,} posts".format(**each))
    for name in ("repeat_authors", "bursts"):
        if found[name] is not None:
            print(f"{name.replace('_', ' ')}: {len(found[name]):,}")
    left_out = {"incomplete": "were not checked in full", "without_verdict": "have no verdict"}
    for name, cause in (left_out | ({"without_time": "have no readable time"} if found["every"] else {})).items():
        if found[name]:
            say(f"Posts that {cause}: {found[name]:,}")
    for role in (role for role, name in found["columns"].items() if name is None):
        say(f"No {role} column was found. Give the posts' table with --posts, and name the column with --{role}.")
    print(f"Wrote trends.json, trends.svg and report.html to {out}")
