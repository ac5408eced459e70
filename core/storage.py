"""Files, wherever they are: on a local disk or under s3://."""

import glob
import io
import os
import re
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, TextIO

import pyarrow as pa
from pyarrow import fs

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
    # A key is not percent-encoded, and a row may not name its own endpoint, so only the bucket is parsed as a URI.
    bucket = path.partition("/")[0]
    if scheme.lower() != "s3" or not re.fullmatch(r"[\w.-]+", bucket):
        raise InputError("An address must be a local path, or s3://BUCKET/KEY.")
    return _s3(bucket, *(value for name, value in os.environ.items() if name.startswith("AWS_"))), path.rstrip("/")


@lru_cache(maxsize=64)
def _s3(bucket: str, *settings: str) -> fs.FileSystem:
    """Kept, since making one asks for the bucket's region."""
    return fs.FileSystem.from_uri(f"s3://{bucket}")[0]


def exists(uri: str) -> bool:
    with reading(uri):
        system, path = filesystem(uri)
        return system.get_file_info(path).is_file


def stamp(uri: str) -> tuple[int | None, int | None]:
    """Changes when the file does."""
    system, path = filesystem(uri)
    found = system.get_file_info(path)
    return found.size, found.mtime_ns


def remove_file(uri: str) -> None:
    system, path = filesystem(uri)
    with suppress(FileNotFoundError):
        system.delete_file(path)


def remove_folder(uri: str) -> None:
    system, path = filesystem(uri)
    with suppress(FileNotFoundError):
        system.delete_dir(path)


def copy_file(source: str, target: str) -> None:
    system, path = filesystem(source)
    with reading(source), system.open_input_stream(path, None) as old, replacing(target) as new:
        shutil.copyfileobj(old, new, 2**23)


@contextmanager
def local_copy(folder: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="hatesift-") as copy:
        for name in files_under(folder):
            copy_file(f"{folder}/{name}", f"{copy}/{name}")
        yield Path(copy)


def is_folder(uri: str) -> bool:
    system, path = filesystem(uri)
    kind = system.get_file_info(path).type
    if kind == fs.FileType.NotFound:
        raise InputError(f"{uri} does not exist.")
    return kind == fs.FileType.Directory


def files_under(uri: str) -> list[str]:
    """The paths below a folder, relative to it and sorted, without hidden files."""
    system, path = filesystem(uri)
    entries = system.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=True))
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
    with _writing(uri):
        system, path = filesystem(uri)
        if system.get_file_info(path).type not in (fs.FileType.NotFound, fs.FileType.File):
            raise InputError(f"Cannot write {uri}: it is a folder or a device. Give a file's name.")
        local = isinstance(system, fs.LocalFileSystem)
        # Arrow completes an upload even when the writer fails, so one starts only when the file is whole.
        folder = Path(path).parent if local else Path(tempfile.gettempdir())
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f".{Path(path).name[:100]}.{uuid.uuid4().hex[:8]}.part"
        file = os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if local else 0o600), "wb")
    try:
        with file:
            yield file
        with _writing(uri):
            if local:
                draft.replace(path)
            else:
                fs.copy_files(str(draft), path, destination_filesystem=system, chunk_size=2**23)
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(uri: str) -> None:
    """Those that killed writers of this local file have left beside it."""
    for draft in () if is_uri(uri) else Path(absolute(uri)).parent.glob(f".{glob.escape(Path(uri).name[:100])}.*.part"):
        draft.unlink(missing_ok=True)


@contextmanager
def _writing(uri: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {uri}: {error.strerror or error}.") from None
