"""`hatesift data`: fetch a public set, and audit a set."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hatesift.core.errors import InputError

if TYPE_CHECKING:
    from hatesift.pipelines.data.rows import Row

app = typer.Typer(help="Fetch a public set, or audit a set.", no_args_is_help=True)

ColumnOption = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="OURS=THEIRS", help="Says which column is which, as in text=body."),
]


def column_map(pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair:
            raise InputError(f"--column takes OURS=THEIRS, as in text={pair}.")
    return dict(pair.split("=", 1) for pair in pairs or ())


@app.command()
def get(
    name: Annotated[str | None, typer.Argument(help="The set. Leave it out to list them.")] = None,
    source: Annotated[Path | None, typer.Option("--from", help="A folder that already holds the set's files.")] = None,
    mirror: Annotated[
        str | None, typer.Option(envvar="HATESIFT_DATA_MIRROR", help="A server that stands in for github.com.")
    ] = None,
) -> None:
    """Store a public set, and print the path of a table of its posts."""
    from hatesift.pipelines.data.download import get_set
    from hatesift.pipelines.data.public_sets import PUBLIC_SETS, public_set

    if name is None and source:
        raise InputError("Name the set that the folder holds: hatesift data get NAME --from DIR")
    if name is None:
        for each, entry in PUBLIC_SETS.items():
            typer.echo(f"{each:<21}{entry.title} ({', '.join(entry.languages)}). Licence: {entry.licence}.")
        return
    entry = public_set(name)
    # Only the path goes to standard output, so that it can be handed to --data.
    typer.echo(f"{entry.title}: {entry.url}\nCredit: {entry.credit}\nLicence: {entry.licence}", err=True)
    typer.echo(get_set(name, source, mirror))


@app.command()
def check(
    path: Annotated[str, typer.Argument(help="A table, a folder, or a public set's folder.")],
    column: ColumnOption = None,
    label: Annotated[list[str] | None, typer.Option(help="A label column to check. The default is `label`.")] = None,
    set_name: Annotated[str | None, typer.Option("--set", help="Read PATH as this public set.")] = None,
    memes: Annotated[bool, typer.Option("--memes", help="Find the images that carry writing. Slow: runs OCR.")] = False,
    out: Annotated[str | None, typer.Option(help="Write the rows that pass the filters to this table.")] = None,
    readable: Annotated[bool, typer.Option("--readable", help="Keep rows whose media all decodes.")] = False,
    unique: Annotated[bool, typer.Option("--unique", help="Keep one of each exact or near duplicate.")] = False,
    memes_only: Annotated[bool, typer.Option("--memes-only", help="Keep rows whose image carries writing.")] = False,
    keywords: Annotated[str | None, typer.Option(help="Keep rows that hold a line of this file.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Audit a set: labels, bad rows, media, duplicates across splits, and annotators' agreement."""
    from rich.console import Console
    from rich.progress import track

    from hatesift.pipelines.data.audit import Audit, Filters
    from hatesift.pipelines.data.audit_text import report_lines
    from hatesift.pipelines.data.columns import clean_name

    if out is None and (readable or unique or memes_only or keywords):
        raise InputError("A filter needs --out FILE for the rows that pass it.")
    filters = Filters(readable, unique, memes_only, _read_keywords(keywords) if keywords else ())
    console = Console(stderr=True)
    rows = _rows(path, set_name, column_map(column))
    shown = track(rows, "Checking", console=console, transient=True, disable=not console.is_terminal)
    report = Audit([clean_name(name) for name in label or ()], memes, filters).run(shown, out)
    typer.echo(json.dumps(report, indent=2) if as_json else "\n".join(report_lines(report)))


def _read_keywords(path: str) -> list[str]:
    from hatesift.core.storage import open_text

    with open_text(path) as file:
        keywords = [" ".join(line.split()) for line in file if line.strip()]
    if not keywords:
        raise InputError(f"{path} holds no keywords. Put one on each line.")
    return keywords


def _rows(path: str, set_name: str | None, columns: dict[str, str]) -> Iterator[Row]:
    from hatesift.core.sections.training import DataSource
    from hatesift.pipelines.data.public_sets import sets_in
    from hatesift.pipelines.data.sources import holds_sets, labelled_rows

    names = [set_name] if set_name else sets_in(Path(path))
    if len(names) > 1:
        raise InputError(f"{path} holds the sets {' and '.join(names)}. Choose one with --set NAME.")
    if names and not holds_sets(path, names):
        raise InputError(f"{path} does not hold the set '{names[0]}'.")
    source = DataSource(set=names[0], columns=columns) if names else DataSource(path=path, columns=columns)
    return labelled_rows(source, [], path)
