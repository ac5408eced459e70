"""`hatesift review`: look into the review store, export it, and delete from it."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from hatesift.core.errors import InputError

if TYPE_CHECKING:
    from hatesift.core.post import Post
    from hatesift.serve.review.cases import Case
    from hatesift.serve.review.store import Store

app = typer.Typer(help="List, export or delete what the review store holds.", no_args_is_help=True)


StoreUrl = Annotated[
    str | None,
    typer.Option("--store", metavar="URL", help="By default HATESIFT_REVIEW_URL, or else SQLite in HATESIFT_HOME."),
]
OnlyOption = Annotated[Literal["waiting", "decided"] | None, typer.Option(help="Only the cases in this state.")]


def _open(url: str | None) -> Store:
    from hatesift.serve.review.settings import ReviewSettings
    from hatesift.serve.review.store import Store

    return Store(ReviewSettings(), url, create=False)


@app.command("list")
def list_cases(only: OnlyOption = None, url: StoreUrl = None) -> None:
    """Print the cases as JSON Lines, least certain first."""
    from hatesift.pipelines.data.output import write_verdicts

    cases = _open(url).least_certain_first(only)
    write_verdicts((case.model_dump_json() for case in cases), None)


@app.command()
def export(
    out: Annotated[str, typer.Argument(metavar="FILE", help="A .jsonl, .json, .parquet, .csv or .tsv file.")],
    label_studio: Annotated[
        bool, typer.Option("--label-studio", help="Write every case as a Label Studio task, to a .json file.")
    ] = False,
    only: OnlyOption = None,
    url: StoreUrl = None,
) -> None:
    """Write the corrections as a table for `hatesift train --data`, least certain first. Media goes beside it."""
    from hatesift.core.storage import absolute, replacing
    from hatesift.pipelines.data.output import write_rows, write_verdicts
    from hatesift.pipelines.data.rows import Row
    from hatesift.pipelines.progress import Faults, say
    from hatesift.serve.review.export import label_studio_task, training_columns, whole_post

    if label_studio and not out.lower().endswith(".json"):
        raise InputError("Label Studio's tasks go in a file whose name ends in .json.")
    store, faults, written = _open(url), Faults(), 0
    folder, _, name = absolute(out).rpartition("/")

    def save(file_name: str, data: bytes) -> str:
        relative = f"{name.partition('.')[0]}-media/{file_name}"
        with replacing(f"{folder}/{relative}") as file:
            file.write(data)
        return relative

    def posts() -> Iterator[tuple[Case, Post]]:
        nonlocal written
        for case in store.least_certain_first(only, labelled=not label_studio):
            if post := whole_post(store, case, save):
                written += 1
                yield case, post
            else:
                faults.add(case.id, "Some of its media was not kept.")

    if label_studio:
        write_verdicts((json.dumps(label_studio_task(*each), ensure_ascii=False) for each in posts()), out)
    else:
        write_rows((Row(case.id, post, fields=training_columns(case)) for case, post in posts()), out)
    faults.report("could not be exported")
    say(f"Wrote {written:,} {'post' if written == 1 else 'posts'} to {out}")


@app.command()
def delete(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Of a case, or of a post.")] = None,
    older_than: Annotated[
        float | None, typer.Option(metavar="DAYS", min=0, help="Every case that has not changed for so long.")
    ] = None,
    url: StoreUrl = None,
) -> None:
    """Delete cases with their media, and withdraw their corrections."""
    if not ids and older_than is None:
        raise InputError("Give the id of a case or a post, or --older-than DAYS.")
    store = _open(url)
    deleted = sum((each.isascii() and store.delete(each)) or store.delete_post(each) for each in ids or ())
    if older_than is not None:
        deleted += store.expire(older_than)
    print(f"Deleted {deleted:,} {'case' if deleted == 1 else 'cases'}.")
