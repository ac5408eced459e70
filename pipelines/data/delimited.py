"""CSV and TSV, as people and spreadsheets save them."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from hatesift.core.errors import InputError
from hatesift.pipelines.data.columns import clean_name, names_content
from hatesift.pipelines.data.rows import Fault, Record

SEPARATORS = ",;\t|"
# How far down the header may lie, below titles and empty rows.
HEADER_LINES = 30
MAX_CELL_CHARS = 2**25


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _find_header(lines: list[str], separators: str, columns: Mapping[str, str]) -> tuple[int, str]:
    """The header's index and separator: the first line that names a content column, else the widest."""
    parsed = [
        (index, separator, [cell for cell in _cells(line, separator) if cell.strip()])
        for index, line in enumerate(lines)
        for separator in separators
    ]
    headers = [candidate for candidate in parsed if names_content(candidate[2], columns)]
    if not headers:
        filled = sorted({index for index, _, cells in parsed if cells})[:1] or [0]
        return max((each for each in parsed if each[0] in filled), key=lambda each: len(each[2]))[:2]
    first = headers[0]
    # A lone word such as "Comments" is a title when a wider header follows, and the rows then keep to its width.
    for index, separator, cells in headers if len(first[2]) == 1 else ():
        header, *rows = filter(None, csv.reader(lines[index:], delimiter=separator))
        if len(cells) > 1 and 2 * sum(len(row) == len(header) for row in rows) >= max(len(rows), 1):
            return index, separator
    return first[:2]


def _split_lines(lines: Iterator[str], separator: str, padded: bool) -> Iterator[tuple[int, list[str] | None]]:
    """Each row's line, counted from 0, and its cells. None where its quotes are broken."""
    taken: list[str] = []
    returned: deque[str] = deque()

    def feed() -> Iterator[str]:
        while line := returned.popleft() if returned else next(lines, ""):
            taken.append(line)
            yield line

    number = 0
    while True:
        try:
            for cells in csv.reader(feed(), delimiter=separator, skipinitialspace=padded, strict=True):
                yield number, cells
                number += len(taken)
                taken.clear()
            return
        except csv.Error:
            # A stray quote costs its own row, not the rows that it ran over. Much TSV has no quoting at all.
            yield number, taken[0].rstrip("\r\n").split("\t") if separator == "\t" else None
            number += 1
            returned.extendleft(reversed(taken[1:]))
            taken.clear()


def delimited_records(lines: Iterable[str], name: str, suffix: str, columns: Mapping[str, str]) -> Iterator[Record]:
    csv.field_size_limit(MAX_CELL_CHARS)
    lines = iter(lines)
    head = list(islice(lines, HEADER_LINES))
    if not "".join(head).strip():
        return
    start, separator = _find_header(head, "\t" + SEPARATORS if suffix == ".tsv" else SEPARATORS, columns)
    header = _cells(head[start], separator)
    named = [clean_name(cell) for cell in header if cell.strip()]
    if repeated := [cell for cell in named if named.count(cell) > 1 and len(cell) <= 30]:
        raise InputError(f"{name}: Two columns are named '{repeated[0]}'. Rename one.")
    least = max((index + 1 for index, cell in enumerate(header) if cell.strip()), default=0)
    padded = 0 < head[start].count(separator) == head[start].count(separator + " ")
    keys = [cell if cell.strip() else "" for cell in header]

    for number, cells in _split_lines(chain(head[start + 1 :], lines), separator, padded):
        where = f"{name}:{start + number + 2}"
        if cells is None:
            yield where, Fault("A quote is not closed, or a quote inside a cell is not doubled.")
        # Files that were joined end to end repeat their header.
        elif "".join(cells).strip() and not (least > 1 and cells == header):
            record: dict[str, Any] = {key: cell or None for key, cell in zip(keys, cells, strict=False)}
            if len(cells) < least or (len(cells) > least and "".join(cells[least:]).strip()):
                cause = f"The header has {least} cells and this row has {len(cells)}."
                hint = " Put quotes around cells that hold a separator or a line break."
                # Past the first cell, nothing says which column a cell belongs to.
                yield where, Fault(cause + hint, dict.fromkeys(keys) | dict(islice(record.items(), 1)))
            else:
                yield where, record
