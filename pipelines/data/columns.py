"""Finds a post's fields among a table's columns, and turns records into rows."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from hatesift.core.errors import InputError, describe, unknown
from hatesift.core.post import MEDIA, Media, Post
from hatesift.core.storage import is_uri
from hatesift.pipelines.data.rows import SPLITS, Fault, Row


def _spellings(*names: str) -> list[str]:
    return [name + ending for name in names for ending in ("", "s", "_path", "_paths", "_file", "_url", "_name")]


# A column with our own name is taken before any of these. `file` holds media of any kind.
USUAL_NAMES = {
    "text": [
        *("tweet", "tweets", "tweet_text", "full_text", "comment", "comments", "comment_text", "content", "body"),
        *("message", "post", "post_text", "caption", "sentence", "utterance", "test_case", "texts"),
    ],
    "image": _spellings("image", "img", "picture", "photo", "meme"),
    "audio": _spellings("audio", "wav"),
    "video": _spellings("video"),
    "file": ["file_name", "file_path", "path", "media"],
    "id": ["post_id", "tweet_id", "comment_id", "message_id", "case_id", "uid"],
    "context": [],
    "language": ["lang"],
    "metadata": [],
    "split": ["subset", "partition", "data_split"],
    "label": ["labels", "class", "label_gold", "gold_label"],
}
CONTENT = ("text", *MEDIA, "file")
_SUFFIXES: dict[Media, str] = {
    "image": "png jpg jpeg jfif gif webp avif heic heif bmp tif tiff apng",
    "audio": "wav mp3 ogg oga opus m4a aac flac wma amr aif aiff",
    "video": "mp4 m4v mov mkv webm avi mpg mpeg ts flv wmv 3gp ogv",
}
_MODALITY = {suffix: modality for modality, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_JSON_LIST = re.compile(r"""\s*\[\s*["'\]]""")
_HOW_TO_MAP = "with --column {0}=NAME, or under `columns` in a recipe"


def modality_of(name: str) -> Media | None:
    return _MODALITY.get(name.partition("?")[0].rpartition(".")[2].lower())


def clean_name(name: object) -> str:
    return str(name).replace("\ufeff", "").strip().lower()


def _bare(name: str) -> str:
    return re.sub(r"[\s_-]", "", clean_name(name))


_ROLES = {_bare(name): role for role, names in USUAL_NAMES.items() for name in (role, *names)}


def names_content(names: Iterable[str], columns: Mapping[str, str]) -> bool:
    """Whether one of these columns holds text or media."""
    mapped = {clean_name(theirs) for ours, theirs in columns.items() if theirs and clean_name(ours) in CONTENT}
    return any(clean_name(name) in mapped or _ROLES.get(_bare(name)) in CONTENT for name in names)


def find_columns(names: Iterable[str], columns: Mapping[str, str]) -> dict[str, str]:
    """Our name -> the table's spelling, for each column that is mapped or has a usual name. "" maps to no column."""
    spelled: dict[str, str] = {}
    for name in names:
        if spelled.setdefault(clean_name(name), name) != name:
            raise InputError(f"Two columns are named '{clean_name(name)}'. Rename one.")
    mapped = {clean_name(ours): clean_name(theirs) for ours, theirs in columns.items()}
    found = {ours: spelled[theirs] for ours, theirs in mapped.items() if theirs and theirs in spelled}
    free = [name for name in spelled if name not in mapped.values()]
    for role in USUAL_NAMES:
        if role in mapped or (role == "file" and found.keys() & MEDIA):
            continue
        matches = [role] if role in free else [name for name in free if _ROLES.get(_bare(name)) == role]
        if len(matches) == 1:
            found[role] = spelled[matches[0]]
        # Judging needs no label, and training says so when there is none.
        elif matches and role != "label":
            choices = " and ".join(f"'{name}'" for name in matches)
            raise InputError(f"{choices} could each be the {role} column. Choose one {_HOW_TO_MAP.format(role)}.")
    return found


def check_columns(names: list[str], columns: Mapping[str, str]) -> None:
    """Refuses a table that lacks a mapped column, or of which every post would be empty."""
    cleaned = [clean_name(name) for name in names]
    for theirs in columns.values():
        if theirs and clean_name(theirs) not in cleaned:
            raise unknown("column", theirs, cleaned)
    if not any(role in CONTENT for role in find_columns(names, columns)):
        raise InputError(_no_content(cleaned))


def _no_content(names: Iterable[str]) -> str:
    # Where the header is missing, these are the cells of a post, which a message must not quote.
    shown = [name if len(name) <= 30 and name.count(" ") <= 2 else "..." for name in names][:30]
    return (
        f"No text, image, audio or video column among: {', '.join(shown) or '(none)'}. "
        f"Give the table a header with one of those names, or name the column {_HOW_TO_MAP.format('text')}."
    )


def _items(cell: Any, role: str) -> list[Any]:
    if isinstance(cell, str) and _JSON_LIST.match(cell):
        try:
            return list(json.loads(cell))
        except json.JSONDecodeError, RecursionError:
            if role != "context":
                raise InputError(f'A list in the {role} column must be JSON, such as ["a.png", "b.png"].') from None
    return cell if isinstance(cell, list) else [cell]


def _id(cell: Any) -> str | int | None:
    if isinstance(cell, str):
        return cell.encode(errors="replace").decode() or None
    if cell is None or cell != cell:
        return None
    # One missing id makes pandas store them all as floats.
    if type(cell) is int or (isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53):
        return int(cell)
    return str(cell)


def _is_blank(cell: Any) -> bool:
    return not cell.strip() if isinstance(cell, str) else cell is None or cell != cell


class Layout:
    """How records with one set of column names become rows. Media paths are relative to `folder`."""

    def __init__(self, names: tuple[str, ...], columns: Mapping[str, str], folder: str) -> None:
        self._folder = folder
        self._error = None
        try:
            found = find_columns(names, columns)
        except InputError as error:
            found, self._error = {}, str(error)
        self._id, self._split = found.get("id"), found.get("split")
        self._parts = [(role, name) for role, name in found.items() if role in (*Post.model_fields, "file")]
        self._parts = [(role, name) for role, name in self._parts if role != "id"]
        self._file = clean_name(found.get("file", ""))
        self._file_only = [role for role in found if role in CONTENT] == ["file"]
        taken = {self._id, self._split, *(name for role, name in self._parts if role != "file")}
        fields = {clean_name(name): name for name in names if name not in taken and clean_name(name)}
        fields |= {ours: name for ours, name in found.items() if name not in taken and ours != "file"}
        self._fields = list(fields.items())
        # A mistyped key must not pass as an empty, and so harmless, post.
        if fields and not self._error and not any(role in CONTENT for role in found):
            self._error = _no_content(map(clean_name, names))

    def row(self, where: str, record: dict[str, Any] | Fault, splits: Mapping[str, Any] | None) -> Row | None:
        """None for a row whose split `splits` leaves out."""
        cells = record.cells if isinstance(record, Fault) else record
        row = Row(where, id=_id(cells[self._id]) if self._id else None)
        if isinstance(record, Fault):
            row.error = record.cause
            return row
        row.fields = {ours: None if _is_blank(cells[name]) else cells[name] for ours, name in self._fields}
        row.error = self._error
        if self._split and not _is_blank(cells[self._split]):
            name = clean_name(cells[self._split])
            row.split = SPLITS.get(name) if splits is None else splits.get(SPLITS.get(name, name))
            if row.split is None and splits is not None:
                return None
            if row.split is None:
                row.error = str(unknown("split", name[:30], ["train", "validation", "test"]))
        try:
            row.post = None if row.error else self._post(row.id, cells)
        except ValidationError as error:
            row.error = f"Not a valid post: {describe(error)}."
        except InputError as error:
            row.error = str(error)
        if self._file and row.post and any(row.post.media()):
            row.fields.pop(self._file, None)
        return row

    def _post(self, post_id: str | int | None, cells: dict[str, Any]) -> Post:
        values: dict[str, Any] = {"id": post_id}
        for role, name in self._parts:
            cell = cells[name]
            if role == "text" and isinstance(cell, str):
                values[role] = cell
            elif _is_blank(cell):
                continue
            elif role == "text":
                values[role] = str(cell) if isinstance(cell, int | float) else cell
            elif role == "context":
                values[role] = _items(cell, role)
            elif role == "language":
                values[role] = cell.strip() if isinstance(cell, str) else cell
            elif role == "metadata":
                values[role] = _metadata(cell)
            else:
                self._add_media(values, role, cell)
        return Post.model_validate(values)

    def _add_media(self, values: dict[str, Any], role: str, cell: Any) -> None:
        for item in _items(cell, role):
            # Hugging Face data sets store media as {"bytes": ..., "path": ...}.
            if isinstance(item, dict) and item.keys() & {"bytes", "path"}:
                item = item.get("bytes") or item.get("path")
            if _is_blank(item):
                continue
            modality = modality_of(str(item).strip()) if role == "file" else role
            if modality:
                values.setdefault(modality, []).append(self._resolve(item) if isinstance(item, str) else item)
            elif self._file_only:
                raise InputError("The file's suffix is not one of an image, audio or video.")

    def _resolve(self, item: str) -> str:
        item = item.strip()
        if is_uri(item):
            return item
        item = item.replace("\\", "/")
        if re.match(r"/|[A-Za-z]:/", item):
            return item
        scheme, mark, folder = self._folder.rpartition("://")
        return scheme + mark + os.path.normpath(f"{folder}/{item}")


def _metadata(cell: Any) -> Any:
    try:
        return json.loads(cell) if isinstance(cell, str) else cell
    except json.JSONDecodeError, RecursionError:
        raise InputError("The metadata column must hold a JSON object.") from None
