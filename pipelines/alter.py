"""Degraded copies of pictures and sounds, to train on and to measure robustness with."""

import io
import random
import wave
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance

from hatesift.core.limits import Limits
from hatesift.core.post import Media
from hatesift.encoders.decode import decode
from hatesift.encoders.media import Loaded, load
from hatesift.encoders.pieces import SAMPLE_RATE, Picture, Request, Sound

_LONGEST_SOUND_S = 120


def decoded(item: str | Loaded, modality: Media, limits: Limits) -> np.ndarray | None:
    """The first picture, or a short sound. This runs unguarded, so give it only what the reader has read whole."""
    seen = modality == "image"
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


def saved(rgb: np.ndarray, kind: str = "BMP", **options: Any) -> bytes:
    Image.fromarray(rgb).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def noisy(rgb: np.ndarray, spread: float) -> np.ndarray:
    noise = np.random.default_rng(0).standard_normal(rgb.shape, np.float32) * spread
    return np.clip(rgb + noise, 0, 255).astype(np.uint8)


def wav(samples: np.ndarray) -> bytes:
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        sound.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    return file.getvalue()


def pitched(samples: np.ndarray, semitones: float) -> np.ndarray:
    from librosa.effects import pitch_shift

    return pitch_shift(samples, sr=SAMPLE_RATE, n_steps=semitones)


def hurried(samples: np.ndarray, rate: float) -> np.ndarray:
    from librosa.effects import time_stretch

    return time_stretch(samples, rate=rate)


def altered(values: np.ndarray, modality: Media, chance: random.Random) -> bytes:
    """A file that shows or says the same, as reposting or another speaker might change it."""
    if modality != "image":
        samples = hurried(pitched(values, chance.uniform(-2, 2)), chance.uniform(0.85, 1.15))
        hiss = np.random.default_rng(0).standard_normal(len(samples)) * samples.std() * chance.uniform(0, 0.1)
        return wav(samples + hiss)
    picture = Image.fromarray(values).rotate(chance.uniform(-8, 8), Image.Resampling.BILINEAR)
    left, top, right, bottom = (chance.uniform(0, 0.1) * side for side in picture.size * 2)
    picture = picture.crop((int(left), int(top), picture.width - int(right), picture.height - int(bottom)))
    for change in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        picture = change(picture).enhance(chance.uniform(0.75, 1.25))
    return saved(noisy(np.asarray(picture), chance.uniform(0, 8)), "JPEG", quality=chance.randint(30, 90))
