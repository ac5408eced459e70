"""What the readers of the public sets share."""

import csv
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hatesift.core.post import Post
from hatesift.pipelines.data.rows import SPLITS, Row

TARGETS = ("race", "religion", "origin", "gender", "sexuality", "disability")


def set_row(where: str, split: str, language: str, fields: dict[str, Any], **post: Any) -> Row:
    return Row(where, Post(language=language, **post), id=post["id"], split=SPLITS[split], fields=fields)


def csv_records(
    path: Path, names: Sequence[str] | None = None, errors: str = "strict"
) -> Iterator[tuple[str, dict[str, str]]]:
    """`names` is for a file with no header."""
    with path.open(encoding="utf-8-sig", errors=errors, newline="") as file:
        reader = csv.DictReader(file, names, delimiter="\t" if path.suffix == ".tsv" else ",")
        for record in reader:
            yield f"{path}:{reader.line_num}", record


def numbered_lines(path: Path) -> Iterator[tuple[str, str]]:
    # Only a line feed ends a line: tweets hold carriage returns.
    with path.open(encoding="utf-8-sig", newline="\n") as file:
        for number, line in enumerate(file, 1):
            yield f"{path}:{number}", line.rstrip("\r\n")


def json_records(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    return ((where, json.loads(line)) for where, line in numbered_lines(path) if line.strip())
