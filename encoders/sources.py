"""Gets a media item's bytes from wherever it is: a path, a `data:` URI, S3 or HTTP."""

import base64
import binascii
import hashlib
import io
import stat
import tempfile
import time
import weakref
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote_to_bytes, urlsplit

from hatesift.core.errors import InputError
from hatesift.core.limits import Limits

IN_MEMORY_BYTES = 16 * 2**20
_BLOCK_BYTES = 2**20
_ATTEMPTS = 3
_TRY_AGAIN = {408, 429, 500, 502, 503, 504}


@dataclass(frozen=True)
class LargeFile:
    """Media that stays on this machine's disk, so that memory does not grow with its size."""

    path: Path


Loaded = bytes | LargeFile


def load(item: str | Loaded, limits: Limits) -> Loaded:
    """An item's bytes, or a handle on them when they are many. Messages never repeat a URL: it may hold a secret."""
    if isinstance(item, LargeFile):
        return item
    if isinstance(item, bytes):
        _check_size(len(item), limits)
        return item
    scheme, _, rest = item.partition(":")
    try:
        match scheme.lower():
            case "data":
                return _from_data_uri(rest, limits)
            case "http" | "https":
                return _from_http(item, limits)
            case "s3":
                return _from_s3(item, limits)
            case "file":
                from urllib.request import url2pathname

                return _from_path(url2pathname(urlsplit(item).path), limits)
        if rest.startswith("//") and scheme.isalnum() and len(scheme) > 1:
            raise InputError("Media must be a path, or a file:, data:, s3: or http(s): URI.")
        return _from_path(item, limits)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"The file could not be read: {error.strerror or type(error).__name__}.") from None
    except ValueError:
        raise InputError("This is not a valid path or URI.") from None


def opened(loaded: Loaded) -> BinaryIO:
    return io.BytesIO(loaded) if isinstance(loaded, bytes) else loaded.path.open("rb")


def content_hash(loaded: Loaded) -> str:
    with opened(loaded) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def _check_size(size: int, limits: Limits) -> None:
    if size > limits.max_media_bytes:
        raise InputError(f"The file is over the limit of {limits.max_media_bytes:,} bytes (limits.max_media_bytes).")


def _from_path(name: str, limits: Limits) -> Loaded:
    path = Path(name)
    if "\\" in name and not path.exists():
        path = Path(name.replace("\\", "/"))  # A table made on Windows.
    status = path.stat()
    # A pipe or a device could block for ever, or never end.
    if not stat.S_ISREG(status.st_mode):
        raise InputError("The path is not a regular file.")
    _check_size(status.st_size, limits)
    with path.open("rb") as file:
        return file.read(IN_MEMORY_BYTES) if status.st_size <= IN_MEMORY_BYTES else LargeFile(path.resolve())


def _from_data_uri(rest: str, limits: Limits) -> bytes:
    header, comma, payload = rest.partition(",")
    if not comma:
        raise InputError("The data: URI has no comma before its content.")
    data = unquote_to_bytes(payload)
    if header.lower().endswith(";base64"):
        # Line breaks, the URL-safe alphabet and missing padding are all common.
        data = data.translate(bytes.maketrans(b"-_", b"+/"), b" \t\r\n").rstrip(b"=")
        _check_size(len(data) * 3 // 4, limits)
        try:
            return base64.b64decode(data + b"=" * (-len(data) % 4), validate=True)
        except binascii.Error:
            raise InputError("The data: URI is not valid base64.") from None
    _check_size(len(data), limits)
    return data


def _from_s3(uri: str, limits: Limits) -> Loaded:
    from hatesift.core.storage import filesystem

    try:
        store, path = filesystem(uri)
        with store.open_input_file(path) as file:
            _check_size(file.size(), limits)
            return _gather(iter(lambda: file.read(8 * _BLOCK_BYTES), b""), limits)
    except FileNotFoundError:
        raise InputError("There is no such object in S3.") from None
    except OSError:
        raise InputError("S3 could not be read. Check the bucket, the credentials and AWS_ENDPOINT_URL.") from None


def _from_http(url: str, limits: Limits) -> Loaded:
    import httpx

    for attempt in range(_ATTEMPTS):
        time.sleep(attempt**2 / 2)
        try:
            with httpx.stream("GET", url, timeout=limits.stall_s, follow_redirects=True) as response:
                if response.is_success:
                    _check_size(int(response.headers.get("content-length", 0)), limits)
                    return _gather(response.iter_bytes(), limits)
                cause = f"the server answered {response.status_code}"
                if response.status_code not in _TRY_AGAIN:
                    break
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = "it timed out" if isinstance(error, httpx.TimeoutException) else type(error).__name__
    raise InputError(f"The download failed: {cause}.")


def _gather(blocks: Iterable[bytes], limits: Limits) -> Loaded:
    """Collects a download. A large one goes to a temporary file that lasts as long as its handle."""
    deadline = time.monotonic() + limits.download_s
    held, size = bytearray(), 0
    spilled: LargeFile | None = None
    with ExitStack() as stack:
        for block in blocks:
            size += len(block)
            _check_size(size, limits)
            if time.monotonic() > deadline:
                raise InputError(f"The download took over {limits.download_s:g} s (limits.download_s).")
            held += block
            if size > IN_MEMORY_BYTES:
                if spilled is None:
                    file = stack.enter_context(tempfile.NamedTemporaryFile(prefix="hatesift-", delete=False))
                    spilled = LargeFile(Path(file.name))
                    weakref.finalize(spilled, spilled.path.unlink, missing_ok=True)
                file.write(held)
                held.clear()
    return spilled or bytes(held)
