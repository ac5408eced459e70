"""Cases as rows to train on, and as Label Studio tasks."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from hatesift.core.post import MEDIA, Post
from hatesift.serve.review.cases import Case, Ruling
from hatesift.serve.review.store import Store

# Takes a file's name and bytes, and returns where it put them.
Save = Callable[[str, bytes], str]
# We tell media by its content, but Label Studio and file managers go by the suffix.
_SIGNATURES = {
    "jpg": rb"\xff\xd8", "png": rb"\x89PNG", "gif": rb"GIF8", "webp": rb"RIFF....WEBP", "wav": rb"RIFF....WAVE",
    "avi": rb"RIFF....AVI", "avif": rb"....ftypavi", "heic": rb"....ftyp(hei|mif)", "m4a": rb"....ftypM4A",
    "mp4": rb"....ftyp", "webm": rb"\x1a\x45\xdf\xa3", "ogg": rb"OggS", "flac": rb"fLaC",
    "mp3": rb"ID3|\xff[\xe2-\xfb]", "bmp": rb"BM", "tif": rb"II\*|MM\0\*", "bin": rb"",
}  # fmt: skip


def whole_post(store: Store, case: Case, save: Save) -> Post | None:
    """The post, with its media saved. None if some was not kept, since the rest may not deserve the label."""
    if any(item.bytes is None for item in case.media):
        return None
    files: dict[str, list[str]] = {modality: [] for modality in MEDIA}
    for position, item in enumerate(case.media):
        if (data := store.media(case.id, position)) is None:
            return None
        suffix = next(name for name, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL))
        files[item.modality].append(save(f"{case.id}-{position}.{suffix}", data))
    return case.post.model_copy(update={"id": case.id, **files})


def training_columns(case: Case) -> dict[str, Any]:
    return {
        "label": None,
        "decision": case.correction.decision if case.correction else None,
        "source": "moderator" if case.correction else "suggestion",
        **(case.labels or {}),
    }


def label_studio_task(case: Case, post: Post) -> dict[str, Any]:
    """The model's view is a prediction, and a moderator's an annotation. Media paths are relative to the file."""
    data: dict[str, Any] = post.model_dump(exclude_defaults=True) | {"text": post.text or ""}
    for modality in data.keys() & MEDIA:
        addresses = [f"/data/local-files/?d={quote(path)}" for path in data[modality]]
        data[modality] = addresses[0] if len(addresses) == 1 else addresses
    predictions = []
    if case.harm is not None:
        guess = _choice("flag" if case.harm > 0.5 else "allow")
        predictions = [{"model_version": case.verdict.model, "score": max(case.harm, 1 - case.harm), **guess}]
    annotations = [_choice(case.correction.decision)] if case.correction else []
    return {"data": data, "predictions": predictions, "annotations": annotations}


def _choice(decision: Ruling) -> dict[str, Any]:
    return {"result": [{"from_name": "label", "to_name": "text", "type": "choices", "value": {"choices": [decision]}}]}
