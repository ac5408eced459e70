"""The one way out: verdicts or rows, as JSON Lines, JSON, Parquet, CSV or TSV."""

import base64
import csv
import gzip
import io
import json
import pickle
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import batched
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from hatesift.core.errors import InputError
from hatesift.core.post import MEDIA, Item
from hatesift.core.storage import absolute, replacing, suffix_of
from hatesift.pipelines.data.formats import JSON_LINES, TABLE_SUFFIXES
from hatesift.pipelines.data.rows import Row

BATCH_ROWS = 4096
_JSON = (".json", *JSON_LINES)
_VERDICT_COLUMNS = ("id", "decision", "complete", "model", "notes", "parts", "evidence")
# What a spreadsheet would run. A signed number, a mention and an id such as "-x7_Q" are not among it.
_FORMULA = re.compile(r"\s*(=|[+-](?![\w.-]*\Z)|@.*[(|])", re.DOTALL)


def write_verdicts(lines: Iterable[str], out: str | None, keys: Sequence[str] = (), *, explained: bool = False) -> None:
    """Each line is one Verdict as JSON. `keys` names the score columns, which a failed post does not show.

    With `explained`, a table has an `explanation` column.
    """
    if out in (None, "-"):
        # UTF-8 whatever the locale, and at once for whoever reads the pipe.
        for line in lines:
            _write_json([line], sys.stdout.buffer, ".jsonl")
            sys.stdout.buffer.flush()
        return
    with _opened(str(out)) as (file, suffix):
        if suffix in _JSON:
            _write_json(lines, file, suffix)
        else:
            own = (*_VERDICT_COLUMNS, "explanation") if explained else _VERDICT_COLUMNS
            names = _flat({"parts": [], "scores": {}}, keys, own)
            types: dict[str, set[type]] = {name: set() if name in own else {float} for name in names}
            _write_columns((_flat(json.loads(line), keys, own) for line in lines), file, suffix, types)


def write_rows(rows: Iterable[Row], out: str) -> None:
    """Writes the rows that hold a post as a table that `read_rows` reads back."""
    folder = absolute(out).rpartition("/")[0] + "/"
    records = (_record(row, folder) for row in rows if row.post)
    with _opened(out) as (file, suffix):
        if suffix in _JSON:
            _write_json(map(_as_json, records), file, suffix)
        else:
            _write_columns(records, file, suffix, {})


def write_files(folder: str | Path, texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        with replacing(f"{folder}/{name}") as file:
            file.write(text.encode())


@contextmanager
def spooled(values: Iterable[Any]) -> Iterator[Iterator[Any]]:
    """Runs `values` to their end and yields them again, holding them on disk meanwhile."""
    with tempfile.TemporaryFile() as file:
        count = 0
        for value in values:
            pickle.dump(value, file)
            count += 1
        file.seek(0)
        yield (pickle.load(file) for _ in range(count))


@contextmanager
def _opened(out: str) -> Iterator[tuple[IO[bytes], str]]:
    suffix, zipped = suffix_of(out), out.lower().endswith(".gz")
    if suffix not in TABLE_SUFFIXES or (zipped and suffix == ".parquet"):
        raise InputError(f"Cannot tell which format to write to {out}. End its name in {', '.join(TABLE_SUFFIXES)}.")
    with ExitStack() as stack:
        file: Any = stack.enter_context(replacing(out))
        if zipped:
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file))
        yield file, suffix


def _flat(verdict: dict[str, Any], keys: Sequence[str], own: Sequence[str]) -> dict[str, Any]:
    """`own` names the columns that are not scores."""
    scores, explanation = dict.fromkeys(keys) | verdict["scores"], verdict.get("explanation")
    return {
        **{name: verdict.get(name) for name in ("id", "decision", "complete", "model")},
        **{f"score/{key}" if key in own else key: score for key, score in scores.items()},
        "notes": " ".join(part["note"] for part in verdict["parts"] if part.get("note")) or None,
        # A post's words stay exact inside JSON, where no spreadsheet takes them for a number or a formula.
        "parts": _as_json(verdict["parts"]),
        "evidence": _as_json(verdict.get("evidence", [])),
        **({"explanation": explanation and _as_json(explanation)} if "explanation" in own else {}),
    }


def _record(row: Row, folder: str) -> dict[str, Any]:
    record = {name: value for name, value in row.post or () if value not in (None, [])}
    for modality in (modality for modality in MEDIA if modality in record):
        items = [_portable(item, folder) for item in record[modality]]
        record[modality] = items[0] if len(items) == 1 else items
    if not record.keys() & {"text", *MEDIA}:
        record["text"] = None
    if row.split:
        record["split"] = row.split
    return record | {name: value for name, value in row.fields.items() if name not in record}


def _portable(item: Item, folder: str) -> str:
    """Media below the table's folder is named relative to it, so that the two can move together."""
    if isinstance(item, bytes):
        return "data:application/octet-stream;base64," + base64.b64encode(item).decode()
    return item.removeprefix(folder)


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _write_json(lines: Iterable[str], file: IO[bytes], suffix: str) -> None:
    encoded = (line.rstrip("\n").encode(errors="backslashreplace") for line in lines)
    if suffix in JSON_LINES:
        for line in encoded:
            file.write(line + b"\n")
        return
    file.write(b"[")
    for index, line in enumerate(encoded):
        file.write((b",\n" if index else b"\n") + line)
    file.write(b"\n]\n")


def _write_columns(
    records: Iterable[dict[str, Any]], file: IO[bytes], suffix: str, types: dict[str, set[type]]
) -> None:
    """The columns and their types are known only after the last record, so the records wait on disk."""

    def batches() -> Iterator[list[dict[str, Any]]]:
        for batch in map(list, batched(records, BATCH_ROWS, strict=False)):
            for record in batch:
                for name, value in record.items():
                    too_long = type(value) is int and not -(2**63) <= value < 2**63
                    types.setdefault(name, set()).add(str if too_long else type(value))
            yield batch

    with spooled(batches()) as held:
        if suffix == ".parquet":
            _write_parquet(held, file, types)
        else:
            _write_delimited(held, file, list(types), "\t" if suffix == ".tsv" else ",")


def _as_text(value: Any) -> str | None:
    if value is None:
        return None
    text = _as_json(value) if isinstance(value, list | dict | bool) else str(value)
    return text if text.isascii() else text.encode(errors="replace").decode()


def _arrow_type(types: set[type]) -> pa.DataType:
    by_types = [({bool}, pa.bool_()), ({int}, pa.int64()), ({float}, pa.float64()), ({int, float}, pa.float64())]
    return next((arrow for python, arrow in by_types if python == types - {type(None)}), pa.string())


def _write_parquet(batches: Iterable[list[dict[str, Any]]], file: IO[bytes], types: dict[str, set[type]]) -> None:
    schema = pa.schema({name: _arrow_type(seen) for name, seen in types.items()})
    with pq.ParquetWriter(file, schema) as writer:
        for batch in batches:
            columns = {name: [record.get(name) for record in batch] for name in schema.names}
            texts = {field.name: list(map(_as_text, columns[field.name])) for field in schema if field.type == "string"}
            writer.write_table(pa.table(columns | texts, schema))


def _safe_cell(value: Any) -> str:
    text = _as_text(value) or ""
    return "'" + text if isinstance(value, str) and _FORMULA.match(text) else text


def _write_delimited(
    batches: Iterable[list[dict[str, Any]]], file: IO[bytes], names: list[str], separator: str
) -> None:
    def write(rows: Iterable[Iterable[Any]]) -> None:
        text = io.StringIO()
        csv.writer(text, delimiter=separator).writerows(map(_safe_cell, row) for row in rows)
        file.write(text.getvalue().encode())

    write([names])
    for batch in batches:
        write(map(record.get, names) for record in batch)
