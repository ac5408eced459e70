"""The one way in for posts: a table, a folder of tables, a folder of files, or one file."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

from hatesift.core.errors import InputError
from hatesift.core.post import Post
from hatesift.core.storage import (
    STDIN,
    absolute,
    display_name,
    files_under,
    is_folder,
    open_text,
    reading,
    suffix_of,
)
from hatesift.pipelines.data import label_studio
from hatesift.pipelines.data.columns import Layout, check_columns, clean_name, find_columns, modality_of
from hatesift.pipelines.data.formats import TABLE_SUFFIXES, read_records
from hatesift.pipelines.data.rows import SPLITS, Fault, Record, Row, Split

# JSON has no header: its columns are the keys of this many first records.
HEAD_RECORDS = 100
_NOT_A_POST = re.compile(r"(readme|licen[cs]e)(\.\w+)?|.*\.md|thumbs\.db|desktop\.ini|_success", re.IGNORECASE)
_FORMATS = "CSV, TSV, JSON, JSON Lines, Parquet, a .txt file, an image, audio or video"


def read_rows(
    path: str, columns: Mapping[str, str] | None = None, splits: Mapping[str, Split] | None = None
) -> Iterator[Row]:
    """Streams the rows at `path`. A bad row comes with its cause; only an unreadable table raises.

    `columns` maps our name for a column to the table's. `splits` maps the table's name for a split to ours, and
    leaves out the rows of other splits.
    """
    columns, names = columns or {}, split_names(splits)
    with reading(path):
        folder = path != STDIN and is_folder(path)
        files = [name for name in files_under(path) if not _NOT_A_POST.fullmatch(Path(name).name)] if folder else []
    if folder:
        yield from _folder_rows(path.rstrip("/"), files, columns, names)
    elif suffix_of(path) in (*TABLE_SUFFIXES, ""):
        # A pipe or a shard may have nothing to say, but an empty file is an export that failed.
        yield from _table_rows(path, columns, names, may_be_empty=path == STDIN)
    elif suffix_of(path) == ".txt" or modality_of(path):
        yield _file_row(path, path)
    else:
        raise InputError(f"{path}: Cannot read a '{suffix_of(path)}' file. Give {_FORMATS}.")


def split_names(splits: Mapping[str, Split] | None) -> dict[str, Split] | None:
    """`splits` with one spelling for each of its keys, so that `dev` also stands for `validation`."""
    if splits is None:
        return None
    return {SPLITS.get(clean_name(name), clean_name(name)): ours for name, ours in splits.items()}


def _in_split(rows: Iterator[Row], split: Split | None, splits: Mapping[str, Split] | None) -> Iterator[Row]:
    """Gives rows that state no split the split of their file, as `splits` translates it."""
    ours = splits.get(split) if split and splits is not None else split
    for row in rows:
        if row.split or ours or not split:
            row.split = row.split or ours
            yield row


def _table_rows(
    uri: str, columns: Mapping[str, str], splits: Mapping[str, Split] | None, may_be_empty: bool = True
) -> Iterator[Row]:
    names, records = _with_names(read_records(uri, columns))
    if not names and not may_be_empty:
        if (first := next(records, None)) is None:
            raise InputError(f"{uri} holds no rows.")
        records = chain([first], records)
    try:
        if label_studio.is_export(names):
            own = [name for role, name in find_columns(names, columns).items() if role != "label"]
            names, records = _with_names(label_studio.merged_records(records, names, own))
        if names:
            check_columns(names, columns)
    except InputError as error:
        raise InputError(f"{display_name(uri)}: {error}") from None
    # Paths in a pipe are relative to the working directory.
    piped = uri == STDIN or uri.startswith("/dev/")
    folder = absolute(".") if piped else absolute(uri).rpartition("/")[0]

    @lru_cache(maxsize=1024)
    def layout(keys: tuple[str, ...]) -> Layout:
        return Layout(keys, columns, folder)

    for where, record in records:
        keys = tuple(record.cells if isinstance(record, Fault) else record)
        if row := layout(keys).row(where, record, splits):
            yield row


def _with_names(records: Iterator[Record]) -> tuple[list[str], Iterator[Record]]:
    head = list(islice(records, HEAD_RECORDS))
    cells = (record.cells if isinstance(record, Fault) else record for _, record in head)
    # Each JSON record may spell a key in its own way.
    names = list({clean_name(name): name for name in chain.from_iterable(cells)}.values())
    return names, chain(head, records)


def _folder_rows(
    folder: str, files: list[str], columns: Mapping[str, str], splits: Mapping[str, Split] | None
) -> Iterator[Row]:
    tables = [name for name in files if suffix_of(name) in TABLE_SUFFIXES]
    if not files:
        raise InputError(f"{folder} holds no files.")
    if len(formats := sorted({suffix_of(name) for name in tables})) > 1:
        raise InputError(f"{folder} holds tables of several formats ({', '.join(formats)}). Give the one to read.")
    for name in tables:
        named = {SPLITS[word] for word in re.split(r"[^a-z]+", name.lower()) if word in SPLITS}
        split = named.pop() if len(named) == 1 else None
        yield from _in_split(_table_rows(f"{folder}/{name}", columns, splits), split, splits)
    for name in () if tables else files:
        parents = name.split("/")[:-1]
        row = _file_row(f"{folder}/{name}", name)
        if label := next((parent for parent in parents if parent.lower() not in SPLITS), None):
            row.fields["label"] = label
        split = next((SPLITS[parent.lower()] for parent in parents if parent.lower() in SPLITS), None)
        yield from _in_split(iter([row]), split, splits)


def _file_row(uri: str, post_id: str) -> Row:
    row = Row(uri, id=post_id)
    if modality := modality_of(uri):
        row.post = Post.model_validate({"id": post_id, modality: absolute(uri)})
    elif suffix_of(uri) == ".txt":
        try:
            with open_text(uri) as file:
                row.post = Post(id=post_id, text=file.read().rstrip("\r\n"))
        except InputError as error:
            row.error = str(error)
    else:
        row.error = "The file's suffix is not one of text (.txt), an image, audio or video."
    return row
