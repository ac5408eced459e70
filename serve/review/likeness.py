"""When two posts are the same, or nearly: equal words, equal recordings, and pictures that look alike."""

import hashlib
import io
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import regex

from hatesift.core.errors import InputError
from hatesift.core.limits import Limits
from hatesift.core.post import Item, Post
from hatesift.core.verdict import Verdict
from hatesift.encoders.sources import load
from hatesift.encoders.text.normalize import normalize
from hatesift.encoders.worker import Worker

HASH_BYTES = 32
# The most bits, of 256, in which two pictures' hashes differ when one is a copy of the other.
PICTURE_DISTANCE = 12
_LIMITS = Limits()
# Spacing, stops, quotes and dashes are incidental. Any other mark may carry meaning, as triple brackets do.
_WORD = regex.compile(r"\p{Han}|[^\W\p{Han}_]+|[^\s\p{Terminal_Punctuation}\p{Quotation_Mark}\p{Dash}…¡¿*_~]")


class Identity(NamedTuple):
    """`case` is equal for repeats. `words` is equal for near-copies too, whose `pictures` must then be alike."""

    case: str
    words: str
    # The bytes of each media item, or None where they are not to be had.
    media: list[bytes | None]
    # Which of `media` are compared by their looks.
    pictures: list[int]


def words_of(text: str) -> list[str]:
    return _WORD.findall(normalize(text).text)


def identify(post: Post, verdict: Verdict) -> Identity:
    text = post.text or ""
    words = words_of(text) if len(text) <= _LIMITS.max_text_chars else []
    exact, loose = [text], [" ".join(words) or text]
    media: list[bytes | None] = []
    pictures = []
    parts = iter(verdict.parts[post.text is not None :])
    for modality, item in post.media():
        part, data = next(parts, None), _bytes_of(item)
        exact.append(f"{modality} {hashlib.sha256(str(item).encode() if data is None else data).hexdigest()}")
        # Unless its writing was read, a picture that looks the same may say something else.
        if part and modality == "image" and part.status == "checked" and "writing" in (part.read or ()):
            pictures.append(len(media))
            # Reading a copy often moves the gaps between words.
            loose.append("picture " + "".join(words_of(part.text or "")))
        else:
            loose.append(exact[-1])
        media.append(data)
    return Identity(_digest(exact), _digest(loose), media, pictures)


def _digest(pieces: Iterable[str]) -> str:
    return hashlib.sha256("".join(f"{len(piece)} {piece}" for piece in pieces).encode()).hexdigest()[:32]


def _bytes_of(item: Item) -> bytes | None:
    """Opens no path and no address."""
    if isinstance(item, bytes):
        return item
    try:
        data = load(item, _LIMITS) if item[:5].lower() == "data:" else None
    except InputError:
        return None
    return data if isinstance(data, bytes) else None


def alike(ours: bytes, theirs: bytes) -> bool:
    """Whether each picture, in order, looks like its counterpart."""
    return len(ours) == len(theirs) and all(
        (int.from_bytes(ours[at : at + HASH_BYTES]) ^ int.from_bytes(theirs[at : at + HASH_BYTES])).bit_count()
        <= PICTURE_DISTANCE
        for at in range(0, len(ours), HASH_BYTES)
    )


class Looks:
    """Hashes pictures in a child process, since a decoder's crash must not end the gateway."""

    def __init__(self) -> None:
        self._worker, self._lock = Worker(), threading.Lock()

    def of(self, pictures: Sequence[bytes]) -> bytes:
        return b"".join(map(self._one, pictures))

    def _one(self, data: bytes) -> bytes:
        try:
            with self._lock:
                hashes = list(self._worker.run(_LIMITS.stall_s, perceptual_hash, data))
        except InputError:
            hashes = []
        # What has no single look, such as an animation, is like nothing but its own bytes.
        return hashes[0] if hashes else hashlib.sha256(data).digest()


def perceptual_hash(data: bytes) -> Iterator[bytes]:
    """For a still picture, which of its 16 x 16 lowest frequencies are above their median."""
    import cv2

    from hatesift.encoders.image.pictures import as_seen, is_animation, open_picture

    image = open_picture(io.BytesIO(data), _LIMITS)
    if image is not None and not is_animation(image):
        grey = cv2.cvtColor(as_seen(image).rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
        low = cv2.dct(cv2.resize(grey, (64, 64), interpolation=cv2.INTER_AREA))[:16, :16]
        # The margin keeps the empty frequencies of a plain picture from following the noise of compression.
        yield np.packbits(low > np.median(low) + 2).tobytes()
