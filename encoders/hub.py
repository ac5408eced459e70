"""Finds a backbone's files, on the Hugging Face hub or in a folder, and keeps what we make from them."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from filelock import FileLock

from hatesift.core.environment import compiled_home
from hatesift.core.errors import InputError
from hatesift.core.plugins import need
from hatesift.core.sections.media import ImageSettings, SpeechSettings
from hatesift.core.sections.text import TextSettings
from hatesift.core.settings import Backbone

_FILES = ["*.json", "*.safetensors", "*.txt", "*.model"]


def fetch(settings: Backbone) -> Path:
    """The backbone's folder. Only safetensors weights are taken: a pickle could run code."""
    if folder := _local(settings.backbone):
        return folder
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    def download(offline: bool) -> Path:
        name, revision = settings.backbone, settings.revision
        files: dict[str, Any] = {"allow_patterns": _FILES, "ignore_patterns": ["*/*"]}
        return Path(snapshot_download(name, revision=revision, local_files_only=offline, **files))

    try:
        # A copy on disk is used without asking the hub, so that we work offline and tell nobody what we run.
        if _has_weights(folder := download(offline=True)):
            return folder
    except LocalEntryNotFoundError, ValueError:
        pass
    try:
        folder = download(offline=False)
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        near = get_close_matches(settings.backbone, _known_names() - {settings.backbone}, n=1, cutoff=0.8)
        raise InputError(
            f"'{settings.backbone}' is not a folder, and could not be fetched from the Hugging Face hub: {cause}"
            + (f" Did you mean '{near[0]}'?" if near else "")
        ) from None
    if not _has_weights(folder):
        raise InputError(f"'{settings.backbone}' has no safetensors weights, and we load no pickles.")
    return folder


def _known_names() -> set[str]:
    """Our default backbones, and those that this machine has downloaded."""
    from huggingface_hub.constants import HF_HUB_CACHE

    held = (path.parts[-3].removeprefix("models--") for path in Path(HF_HUB_CACHE).glob("models--*/snapshots/*"))
    return {kind().backbone for kind in (TextSettings, ImageSettings, SpeechSettings)} | {
        name.replace("--", "/") for name in held
    }


def _has_weights(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("*.safetensors"))


def _local(name: str) -> Path | None:
    """A folder given by path, or one that stands in for a hub name under HATESIFT_BACKBONES."""
    shelf = os.environ.get("HATESIFT_BACKBONES")
    places = [Path(name).expanduser(), *([Path(shelf, name), Path(shelf, Path(name).name)] if shelf else [])]
    return next((place.resolve() for place in places if (place / "config.json").is_file()), None)


def config_in(folder: Path) -> dict[str, Any]:
    """As it is written, which spares importing transformers."""
    return json.loads((folder / "config.json").read_bytes())


def quiet() -> None:
    """Spares users the library's progress bars, and its report of the task heads that it left out."""
    from transformers import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()


def load_model(folder: Path, **options: Any) -> Any:
    """The bare backbone in float32."""
    from transformers import AutoModel

    quiet()
    if options.get("attn_implementation") == "sdpa":
        # Unasked, the library takes it where it can. Asked, it refuses the models that lack it, such as VisualBERT.
        del options["attn_implementation"]
    return AutoModel.from_pretrained(folder, dtype="float32", use_safetensors=True, **options)


def is_timm(folder: Path) -> bool:
    return "pretrained_cfg" in (config := config_in(folder)) and "model_type" not in config


def load_timm(folder: Path) -> Any:
    from safetensors.torch import load_file

    # Given the folder's weights to find, timm would take a pickle too.
    model = need("timm").create_model(f"local-dir:{folder}", pretrained=False)
    model.load_state_dict(load_file(folder / "model.safetensors"))
    return model.eval()


def pin(settings: Backbone) -> None:
    """Fixes the backbone as it is now: a hub name gets its commit, and a folder its full path and a checksum."""
    folder = fetch(settings)
    if folder == Path(settings.backbone).expanduser().resolve():
        digest = hashlib.sha256()
        for path in sorted(folder.glob("*.safetensors")):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        settings.backbone, settings.revision = str(folder), digest.hexdigest()[:40]
    elif folder.parent.name == "snapshots":
        settings.revision = folder.name


def made_once(kind: str, key: Any, make: Callable[[Path], None]) -> Path:
    """The folder that `make` fills, made only by the first process to ask for this key."""
    if shelf := os.environ.get("HATESIFT_BACKBONES"):
        key = [key, shelf]  # There, a backbone's name may stand for other weights.
    digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:20]
    folder = compiled_home() / f"{kind}-{digest}"
    if folder.is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            scratch = folder.with_suffix(".partial")
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
            make(scratch)
            scratch.rename(folder)
    return folder
