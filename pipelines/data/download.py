"""`hatesift data get`: stores a public set's files, and an ordinary table of its posts beside them."""

import hashlib
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from urllib.parse import quote

import httpx

from hatesift.core.errors import HatesiftError, InputError
from hatesift.pipelines.data.origins import COPIES, ORIGINS, Origin
from hatesift.pipelines.data.output import write_rows
from hatesift.pipelines.data.public_sets import locate, public_set, read_set
from hatesift.pipelines.data.sources import stored_folder

GITHUB = "https://github.com"
TABLE = "posts.jsonl"
TIMEOUT_S = 60


def get_set(name: str, source: Path | None = None, mirror: str | None = None) -> Path:
    """Downloads the set, or copies it from `source`, and returns its table. A failure changes nothing."""
    bundled = public_set(name).bundled
    with _replacing_folder(stored_folder(name)) as draft:
        if source and not bundled:
            _copy(name, source, draft)
        elif not bundled:
            with httpx.Client(base_url=mirror or GITHUB, timeout=TIMEOUT_S, follow_redirects=True) as client:
                for origin in ORIGINS[name]:
                    _download(client, origin, draft)
        write_rows(read_set(name, bundled or draft), str(draft / TABLE))
        if not (draft / TABLE).stat().st_size:
            raise InputError(f"The files of '{name}' hold no posts.")
    return stored_folder(name) / TABLE


@contextmanager
def _replacing_folder(folder: Path) -> Iterator[Path]:
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as scratch:
            draft = Path(scratch) / folder.name
            draft.mkdir()
            yield draft
            if folder.exists():
                folder.rename(Path(scratch) / "replaced")
            draft.rename(folder)
    except OSError as error:
        raise HatesiftError(f"Cannot store the set in {folder}: {error}") from None


def _place(folder: Path, name: str | Path) -> Path:
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    return folder / name


def _copy(name: str, source: Path, draft: Path) -> None:
    found = locate(name, source)
    if found is None:
        raise InputError(f"{source} does not hold '{name}': there is no {public_set(name).markers[0]} in it.")
    patterns = [pattern for origin in ORIGINS[name] for pattern in (*origin.files, *origin.patterns)]
    for pattern in patterns + COPIES.get(name, []):
        for path in found.glob(pattern):
            shutil.copyfile(path, _place(draft, path.relative_to(found)))


def _download(client: httpx.Client, origin: Origin, draft: Path) -> None:
    for name, checksum in origin.files.items():
        address = f"{origin.repository}/raw/{origin.commit}/{quote(origin.folder + origin.renamed.get(name, name))}"
        if _fetch(client, address, _place(draft, name)) != checksum and checksum:
            raise HatesiftError(f"{name} from {origin.repository} does not match its checksum. Nothing was stored.")
    if origin.patterns:
        archive = draft.parent / "archive.tar.gz"
        _fetch(client, f"{origin.repository}/archive/{origin.commit}.tar.gz", archive)
        _unpack(archive, origin, draft)


def _fetch(client: httpx.Client, address: str, path: Path) -> str:
    """Returns the file's SHA-256."""
    digest = hashlib.sha256()
    try:
        with client.stream("GET", address) as response, path.open("wb") as file:
            for block in response.raise_for_status().iter_bytes():
                digest.update(block)
                file.write(block)
    except httpx.HTTPError as error:
        cause = (
            f"the server answered {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else error
        )
        raise HatesiftError(
            f"Could not download {address} from {client.base_url.host}: {cause}. "
            "Try again, or give a copy of the files with --from DIR."
        ) from None
    return digest.hexdigest()


def _unpack(path: Path, origin: Origin, draft: Path) -> None:
    """Keeps only the end of a member's path that a pattern matches, so that nothing lands outside `draft`."""
    try:
        with tarfile.open(path, "r|gz") as archive:
            for member in archive:
                name = PurePosixPath(member.name)
                wanted = member.isfile() and member.name.partition("/")[2].startswith(origin.folder)
                pattern = next((pattern for pattern in origin.patterns if wanted and name.match(pattern)), None)
                if pattern and (file := archive.extractfile(member)):
                    _place(draft, Path(*name.parts[-pattern.count("/") - 1 :])).write_bytes(file.read())
    except tarfile.TarError, EOFError:
        raise HatesiftError(f"The archive of {origin.repository} is damaged. Nothing was stored.") from None
