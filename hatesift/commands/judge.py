"""The commands that use a model on files: predict and evaluate."""

import sys
from collections.abc import Iterable
from itertools import chain
from typing import Annotated, Any

from typer import Argument, Option

from hatesift.commands.data import ColumnOption, column_map

Model = Annotated[str, Option(metavar="M", help="A model folder, models:/NAME@ALIAS, or starter.")]
UseRay = Annotated[bool | None, Option("--ray/--no-ray", help="By default, Ray Data runs large inputs only.")]


def predict(
    inputs: Annotated[list[str] | None, Argument(help="Tables, folders or media files. - is standard input.")] = None,
    text: Annotated[list[str] | None, Option(metavar="T", help="A text to judge. May be given more than once.")] = None,
    model: Model = "starter",
    out: Annotated[str | None, Option(metavar="FILE", help="A .jsonl, .json, .parquet, .csv or .tsv file.")] = None,
    explain: Annotated[bool, Option("--explain", help="Add the evidence for each verdict.")] = False,
    explain_full: Annotated[
        bool, Option("--explain-full", help="Also find the smallest deletion of words that changes the decision.")
    ] = False,
    column: ColumnOption = None,
    ray: UseRay = None,
) -> None:
    """Give one verdict for each post, in input order: JSON Lines when piped or with --out."""
    from hatesift.core.errors import InputError
    from hatesift.core.post import Post
    from hatesift.core.storage import STDIN, absolute, is_folder
    from hatesift.fusion.locate import Pinned
    from hatesift.pipelines.data.output import write_verdicts
    from hatesift.pipelines.data.rows import Row
    from hatesift.pipelines.data.tables import read_rows
    from hatesift.pipelines.predict import Judging, resumable, verdict_lines
    from hatesift.pipelines.progress import Faults

    if not inputs and not text:
        raise InputError("Give a file or folder, - for standard input, or --text.")
    for path in set(inputs or ()) - {STDIN}:
        is_folder(path)  # Refuses a missing file before the others are judged.
        if out and absolute(out) == absolute(path):
            raise InputError(f"--out would overwrite the input {path}.")
    pinned, faults = Pinned.of(model), Faults()
    tables = (read_rows(path, column_map(column)) for path in inputs or ())
    rows = chain(chain.from_iterable(tables), (Row("--text", Post(text=each)) for each in text or ()))
    with resumable(out) as kept_in:
        lines = verdict_lines(Judging(pinned, "full" if explain_full else explain, kept_in=kept_in), rows, faults, ray)
        if out is None and sys.stdout.isatty():
            show_verdicts(lines)
        else:
            write_verdicts(lines, out, pinned.open().tasks.keys, explained=explain or explain_full)
    faults.report("could not be checked in full")


def show_verdicts(lines: Iterable[str]) -> None:
    """For a person. Users' text is quoted as JSON, so that it cannot drive the terminal."""
    import json

    from hatesift.core.printable import printable

    def quoted(value: Any) -> str:
        return printable(json.dumps(value, ensure_ascii=False))

    for verdict in map(json.loads, lines):
        scores = sorted(verdict["scores"].items(), key=lambda pair: -pair[1])
        first = next(iter(verdict["scores"]), None)
        shown = [f"{key} {value:.2f}" for key, value in scores if value >= 0.1 or key == first]
        name = "" if verdict["id"] is None else f"{quoted(verdict['id'])}  "
        print(f"{name}{verdict['decision']:6}  {', '.join(shown)}")
        for part in verdict["parts"]:
            if part.get("text"):
                print(f"  words in the {part['modality']}: {quoted(part['text'][:200])}")
            if part.get("note"):
                print(f"  {part['modality']} {part['status']}: {quoted(part['note'])[1:-1]}")
        for each in verdict["evidence"][:5]:
            places = [f"{key} {each[key]}" for key in ("span", "box", "time_s") if each[key]]
            what = quoted(each["text"][:200]) if each["text"] else f"the {verdict['parts'][each['part']]['modality']}"
            print(f"  evidence {each['weight']:.2f}: {what}" + (f" ({', '.join(places)})" if places else ""))
        explanation = verdict.get("explanation", {})
        if len(shares := explanation.get("modalities", [])) > 1:
            print("  shares of the harm: " + ", ".join(f"{each['modality']} {each['share']:.2f}" for each in shares))
        if deletion := explanation.get("deletion"):
            words = ", ".join(quoted(each["text"][:200]) for each in deletion["spans"])
            print(f"  without {words}: {deletion['decision']} (harm {deletion['harm']:.2f})")
        if explanation.get("note"):
            print(f"  {quoted(explanation['note'])[1:-1]}")


def evaluate(
    data: Annotated[str | None, Option(metavar="PATH", help="A labelled table, or the folder of a public set.")] = None,
    model: Model = "starter",
    out: Annotated[str, Option(metavar="DIR", help="Where metrics.json and report.html go.")] = "evaluation",
    public_set: Annotated[str | None, Option("--set", metavar="NAME", help="The public set to read.")] = None,
    split: Annotated[
        str | None, Option(help="train, validation, test or all. By default test, if there is one.")
    ] = None,
    positive: Annotated[
        list[str] | None, Option(metavar="LABEL", help="A label that means yes to a yes/no task.")
    ] = None,
    slices: Annotated[list[str] | None, Option("--slice", metavar="COLUMN", help="Report each value apart.")] = None,
    robustness: Annotated[bool, Option(help="Judge disguised and degraded copies of a sample.")] = True,
    log_posts: Annotated[
        bool, Option("--log-posts", help="Keep the worst errors in MLflow's copy of the report.")
    ] = False,
    column: ColumnOption = None,
    ray: UseRay = None,
) -> None:
    """Measure a model on labelled posts. Writes metrics.json and report.html, and logs both to MLflow."""
    from hatesift.commands.learn import print_figures
    from hatesift.pipelines.evaluation.evaluate import evaluate
    from hatesift.pipelines.evaluation.labelled import Selection

    selection = Selection(data, public_set, split, positive or [], column_map(column))
    metrics = evaluate(model, selection, out, slices or [], robustness=robustness, log_posts=log_posts, use_ray=ray)
    print_figures(metrics["split"], metrics["tasks"])
    print(f"Wrote {out}/metrics.json and {out}/report.html")
