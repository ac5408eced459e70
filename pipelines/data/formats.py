"""Turns a table file of any format into a stream of records."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, TextIO

import pyarrow.parquet as pq

from hatesift.core.errors import InputError
from hatesift.core.storage import display_name, filesystem, open_text, reading, suffix_of
from hatesift.pipelines.data.columns import names_content
from hatesift.pipelines.data.delimited import delimited_records
from hatesift.pipelines.data.rows import Fault, Record

JSON_LINES = (".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".json", *JSON_LINES, ".parquet")
CHUNK_CHARS = 2**16
MAX_ITEM_CHARS = 2**28
# The keys under which a JSON object may hold the list of posts.
_WRAPPERS = ("posts", "data", "rows", "records", "items", "results")
_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder(strict=False)


def read_records(uri: str, columns: Mapping[str, str]) -> Iterator[Record]:
    name, suffix = display_name(uri), suffix_of(uri)
    if suffix == ".parquet":
        yield from _parquet_records(uri)
        return
    with open_text(uri) as file:
        # A whole JSON array may be on one line, so lines are not read until the first mark is known.
        start = ""
        while (mark := file.read(1)).isspace():
            start += mark
        start += mark
        if mark == "[" and suffix not in (".csv", ".tsv"):
            yield from _array_records(file, name)
            return
        lines = chain(re.findall(r"[^\n]*\n|[^\n]+", start + file.readline()), file)
        if suffix in (".json", *JSON_LINES) or (mark == "{" and suffix not in (".csv", ".tsv")):
            yield from _json_records(lines, name, suffix, columns)
        else:
            yield from delimited_records(lines, name, suffix, columns)


def _record(value: Any) -> dict[str, Any] | Fault:
    if isinstance(value, dict | Fault):
        return value
    return {"text": value} if isinstance(value, str) else Fault("A post must be a JSON object or a string.")


def _parse(text: str) -> Any:
    try:
        return _DECODER.decode(text.lstrip("\ufeff"))
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text.strip() else ""
        return Fault(f"Not valid JSON: {error.msg.removesuffix(' at')} at {line}column {error.colno}.")
    except RecursionError, ValueError:
        return Fault("The JSON is nested too deeply, or holds a number that is too long.")


def _json_records(lines: Iterable[str], name: str, suffix: str, columns: Mapping[str, str]) -> Iterator[Record]:
    """JSON Lines, or one object over many lines. Files of either kind go by either suffix."""
    numbered = enumerate(lines, 1)
    number, line = next(((number, line) for number, line in numbered if line.strip()), (0, ""))
    if not line:
        return
    first = _parse(line)
    if isinstance(first, Fault) and (suffix == ".json" or line.rstrip().endswith(("{", "["))):
        first = _parse("\n" * (number - 1) + line + "".join(line for _, line in numbered))
        if isinstance(first, Fault):
            raise InputError(f"{name}: {first.cause}")
    wrapper = isinstance(first, dict) and not names_content(first, columns)
    if wrapper and (lists := [first[key] for key in _WRAPPERS if isinstance(first.get(key), list)]):
        yield from ((f"{name}: item {index}", _record(item)) for index, item in enumerate(chain(*lists), 1))
    else:
        yield f"{name}:{number}", _record(first)
    for number, line in numbered:
        if not line.isspace():
            yield f"{name}:{number}", _record(_parse(line.rstrip("\r\n")))


def _array_records(file: TextIO, name: str) -> Iterator[Record]:
    """The items of a JSON array whose opening bracket has been read, holding only a chunk of it at a time."""
    text, position, index = "", 0, 1
    while True:
        position = _BETWEEN_ITEMS.match(text, position).end()  # type: ignore[union-attr]
        if text.startswith("]", position):
            if (text[position + 1 :] + file.read(CHUNK_CHARS)).strip():
                raise InputError(f"{name}: There is more after the end of the JSON array. Put one post on each line.")
            return
        try:
            item, end = _DECODER.raw_decode(text, position)
        except ValueError, RecursionError:
            end = len(text)
        if end < len(text):
            yield f"{name}: item {index}", _record(item)
            position, index = end, index + 1
            continue
        # Doubling the read keeps the cost of a long item linear.
        more = file.read(max(CHUNK_CHARS, len(text) - position))
        if not more or len(text) - position > MAX_ITEM_CHARS:
            raise InputError(f"{name}: The JSON array is broken or cut short at item {index}.")
        text, position = text[position:] + more, 0


def _parquet_records(uri: str) -> Iterator[Record]:
    with reading(uri):
        system, path = filesystem(uri)
        with pq.ParquetFile(path, filesystem=system, buffer_size=2**20, pre_buffer=False) as table:
            # Small batches, since a row may hold a picture's bytes.
            batches = table.iter_batches(batch_size=256, use_threads=False)
            rows = chain.from_iterable(batch.to_pylist(maps_as_pydicts="lossy") for batch in batches)
            yield from ((f"{uri}: row {number}", row) for number, row in enumerate(rows, 1))
