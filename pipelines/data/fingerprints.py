"""Finds near duplicates: 256-bit fingerprints that differ in few bits when texts or pictures are alike."""

import unicodedata
from functools import cache

import numpy as np
import regex
from PIL import Image

BITS = 256
# The most bits in which near duplicates differ. For text, that is about nine tenths of its letter sequences shared.
IMAGE_DISTANCE = 16
TEXT_DISTANCE = 40
ROUNDS = 48
NEIGHBOURS = 4

_GRAM = 4
_BUCKET_BITS = 16
# Copies of a post differ in their links, mentions, spacing and punctuation. Emoji carry meaning and stay.
_INCIDENTAL = regex.compile(r"(?:https?://\S+|@\w+|[\p{P}\p{Z}\p{C}])+")


def image_fingerprint(rgb: np.ndarray) -> bytes:
    """The difference hash: on a 16 x 16 grid, whether each cell is darker than the next."""
    cells = np.asarray(Image.fromarray(rgb).convert("L").resize((17, 16), Image.Resampling.LANCZOS))
    return np.packbits(cells[:, 1:] > cells[:, :-1]).tobytes()


@cache
def _directions() -> np.ndarray:
    return np.random.default_rng(0).integers(0, 2, (2**_BUCKET_BITS, BITS), np.int8) * 2 - 1


def text_fingerprint(text: str) -> bytes | None:
    """The SimHash of the text's letter sequences. None when it has no words."""
    plain = _INCIDENTAL.sub(" ", unicodedata.normalize("NFKC", text).casefold()).strip()
    if not plain:
        return None
    points = np.frombuffer(f" {plain} ".ljust(_GRAM).encode("utf-32-le"), np.uint32)
    grams = np.zeros(len(points) - _GRAM + 1, np.uint32)
    for offset in range(_GRAM):
        grams = (grams ^ points[offset : offset + len(grams)]) * np.uint32(0x9E3779B1)
    buckets = list(set((grams >> (32 - _BUCKET_BITS)).tolist()))
    return np.packbits(_directions()[buckets].sum(axis=0, dtype=np.int32) > 0).tobytes()


def near_groups(fingerprints: bytes | bytearray, distance: int) -> np.ndarray:
    """A group's number for each fingerprint. Those within `distance` bits of one another, or chained so, share one.

    Comparing all pairs is quadratic. Each round instead sorts by a random choice of bytes and compares neighbours.
    A near pair agrees on the leading bytes, and so lies close, in some of the rounds.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    distinct, inverse = np.unique(np.frombuffer(fingerprints, f"V{BITS // 8}"), return_inverse=True)
    count = len(distinct)
    groups = np.arange(count)
    if count < 2:
        return groups[inverse]
    octets = distinct.view(np.uint8).reshape(count, -1)
    draw = np.random.default_rng(0)
    for _ in range(ROUNDS):
        keys = np.ascontiguousarray(octets[:, draw.permutation(BITS // 8)[:8]]).view(">u8").ravel()
        order = np.argsort(keys.astype(np.uint64))
        words = octets.view(np.uint64)[order]
        pairs = []
        for step in range(1, NEIGHBOURS + 1):
            near = np.flatnonzero(np.bitwise_count(words[step:] ^ words[:-step]).sum(axis=1) <= distance)
            pairs.append(groups[order[np.stack([near, near + step])]])
        left, right = np.concatenate(pairs, axis=1)
        links = coo_array((np.ones(len(left), bool), (left, right)), shape=(count, count))
        groups = connected_components(links, directed=False)[1][groups]
    return groups[inverse]
