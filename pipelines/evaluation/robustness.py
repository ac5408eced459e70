"""Judges disguised and degraded copies of posts, and says how far the verdicts move."""

import io
import random
import wave
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from hatesift.core.post import Item, Post
from hatesift.encoders.decode import decode
from hatesift.encoders.media import load
from hatesift.encoders.pieces import SAMPLE_RATE, Picture, Request, Sound
from hatesift.fusion.detector import Detector
from hatesift.pipelines.evaluation.labelled import Judged
from hatesift.pipelines.evaluation.metrics import auroc
from hatesift.pipelines.training.augment import with_typos

_MEDIA_POSTS = 30
_LONGEST_SOUND_S = 120
_LOOK_ALIKES = dict(zip("aceiopsxy", "асеіорѕху", strict=True))


def _look_alikes(text: str, chance: random.Random) -> str:
    return "".join(_LOOK_ALIKES.get(letter, letter) if chance.random() < 0.5 else letter for letter in text)


def _saved(rgb: np.ndarray, kind: str, **options: Any) -> bytes:
    Image.fromarray(rgb).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def _noisy(rgb: np.ndarray) -> bytes:
    noise = np.random.default_rng(0).standard_normal(rgb.shape, np.float32) * 15
    return _saved(np.clip(rgb + noise, 0, 255).astype(np.uint8), "BMP")


def _wav(samples: np.ndarray) -> bytes:
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        sound.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    return file.getvalue()


def _higher(samples: np.ndarray) -> bytes:
    from librosa.effects import pitch_shift

    return _wav(pitch_shift(samples, sr=SAMPLE_RATE, n_steps=2))


def _faster(samples: np.ndarray) -> bytes:
    from librosa.effects import time_stretch

    return _wav(time_stretch(samples, rate=1.2))


# Each change, with the field that it is made to.
CHANGES: dict[str, tuple[str, Callable[..., Any]]] = {
    "typos": ("text", with_typos),
    "look-alikes": ("text", _look_alikes),
    "image noise": ("image", _noisy),
    "image compression": ("image", lambda rgb: _saved(rgb, "JPEG", quality=20)),
    "pitch": ("audio", _higher),
    "speed": ("audio", _faster),
}


def robustness(detector: Detector, judged: Judged) -> dict[str, dict[str, Any]]:
    tasks, found = detector.folder.tasks, {}
    harm, truth = tasks.harm(judged.chances), tasks.harm(judged.targets)
    for name, (field, change) in CHANGES.items():
        chance = random.Random(0)
        having = [
            (row, post) for row, post in judged.sample.items() if getattr(post, field) and not np.isnan(truth[row])
        ]
        chance.shuffle(having)
        changed = ((row, _changed(detector, post, field, change, chance)) for row, post in having)
        copies = dict(islice(((row, post) for row, post in changed if post), None if field == "text" else _MEDIA_POSTS))
        scored = {
            row: each.scores for row, each in zip(copies, detector.predict(copies.values()), strict=True) if each.scores
        }
        if not scored:
            continue
        rows, after = list(scored), tasks.harm(np.array([list(scores.values()) for scores in scored.values()]))
        yes = truth[rows] > 0.5
        found[name] = {
            "posts": len(rows),
            "answers_changed": float(((after > 0.5) != (harm[rows] > 0.5)).mean()),
            "accuracy_before": float(((harm[rows] > 0.5) == yes).mean()),
            "accuracy_after": float(((after > 0.5) == yes).mean()),
            "auroc_before": auroc(yes, harm[rows]),
            "auroc_after": auroc(yes, after),
        }
    return found


def _changed(
    detector: Detector, post: Post, field: str, change: Callable[..., Any], chance: random.Random
) -> Post | None:
    if field == "text":
        return post.model_copy(update={"text": change(post.text, chance)})
    # Only what the guarded decoder has already read whole is decoded here, in this process.
    if any(part.status != "checked" for part in detector.read(post)):
        return None
    decoded = [_decoded(detector, item, field) for item in getattr(post, field)]
    if any(each is None for each in decoded):
        return None
    return post.model_copy(update={field: [change(each) for each in decoded]})


def _decoded(detector: Detector, item: Item, field: str) -> np.ndarray | None:
    limits, seen = detector.folder.recipe.limits, field == "image"
    pieces = decode(load(item, limits), Request(limits, 1, seen, None, not seen, seen))
    if seen:
        return next((piece.rgb for piece in pieces if isinstance(piece, Picture)), None)
    blocks = []
    for piece in pieces:
        if isinstance(piece, Sound):
            blocks.append(piece.samples[0])
            if sum(map(len, blocks)) > _LONGEST_SOUND_S * SAMPLE_RATE:
                return None
    return np.concatenate(blocks) if blocks else None
