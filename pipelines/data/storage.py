"""Files, wherever they are: on a local disk or under s3://."""

import io
import os
import re
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

import pyarrow as pa
from pyarrow import fs

from hatesift.core.environment import silence_dependencies
from hatesift.core.errors import InputError

STDIN = "-"
_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://|data:")


def is_uri(place: str) -> bool:
    return _URI.match(place) is not None


def absolute(place: str) -> str:
    # Links are left as they are: media lies beside the link to a table, not beside what it points to.
    return place.rstrip("/") if is_uri(place) else os.path.normpath(Path(place).expanduser().absolute())


def filesystem(uri: str) -> tuple[fs.FileSystem, str]:
    if not is_uri(uri):
        return fs.LocalFileSystem(), absolute(uri)
    scheme, _, path = uri.partition("://")
    if scheme == "file":
        return fs.FileSystem.from_uri(uri)
    if scheme != "s3":
        raise InputError(f"Cannot open {uri}: give a local path or an s3:// address.")
    silence_dependencies()
    # An S3 key is not percent-encoded, so only the bucket goes through the URI parser.
    return fs.FileSystem.from_uri(f"s3://{path.partition('/')[0]}")[0], path.rstrip("/")


def is_folder(uri: str) -> bool:
    system, path = filesystem(uri)
    kind = system.get_file_info(path).type
    if kind == fs.FileType.NotFound:
        raise InputError(f"{uri} does not exist.")
    return kind == fs.FileType.Directory


def files_under(uri: str) -> list[str]:
    """The paths below a folder, relative to it and sorted, without hidden files."""
    system, path = filesystem(uri)
    entries = system.get_file_info(fs.FileSelector(path, recursive=True))
    names = (entry.path[len(path) :].lstrip("/") for entry in entries if entry.type != fs.FileType.Directory)
    return sorted(name for name in names if not any(part.startswith((".", "__MACOSX")) for part in name.split("/")))


def suffix_of(uri: str) -> str:
    """The suffix that tells a file's format, in lower case and without `.gz`."""
    return Path(uri.lower().removesuffix(".gz")).suffix


def display_name(uri: str) -> str:
    return "standard input" if uri == STDIN else uri


@contextmanager
def reading(uri: str) -> Iterator[None]:
    """Turns the ways in which a file can be unreadable into a message that names it."""
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(
            f"{display_name(uri)} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: 'CSV UTF-8')."
        ) from None
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {display_name(uri)}: {error}") from None


@contextmanager
def open_text(uri: str) -> Iterator[TextIO]:
    """Line ends are left as they are, since inside a cell they are part of the post."""
    with reading(uri):
        system, path = filesystem(uri)
        if uri == STDIN:
            stream = sys.stdin.buffer
        elif isinstance(system, fs.LocalFileSystem) and not uri.lower().endswith(".gz"):
            stream = Path(path).open("rb")  # noqa: SIM115 - Arrow cannot open a pipe
        else:
            stream = system.open_input_stream(path, "gzip" if uri.lower().endswith(".gz") else None, 2**20)
        with io.TextIOWrapper(stream, encoding="utf-8-sig", newline="") as text:
            yield text


@contextmanager
def replacing(uri: str) -> Iterator[BinaryIO]:
    """Yields a file that takes the place of `uri` only if the block ends well. Missing folders are made."""
    try:
        system, path = filesystem(uri)
        folder, _, name = path.rpartition("/")
        draft = f"{folder}/.{name[:100]}.{uuid.uuid4().hex[:8]}.part"
        local = isinstance(system, fs.LocalFileSystem)
        if system.get_file_info(path).type not in (fs.FileType.NotFound, fs.FileType.File):
            raise InputError(f"Cannot write {uri}: it is a folder or a device. Give a file's name.")
        if local:
            Path(draft).parent.mkdir(parents=True, exist_ok=True)
        file = Path(draft).open("wb") if local else system.open_output_stream(draft, compression=None)  # noqa: SIM115
    except OSError as error:
        raise InputError(f"Cannot write {uri}: {error.strerror or error}.") from None
    try:
        with file:
            yield file
        system.move(draft, path)
    except BaseException:
        with suppress(OSError):
            system.delete_file(draft)
        raise
