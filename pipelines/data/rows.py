"""One row of a table, and the splits that rows belong to."""

import hashlib
from dataclasses import dataclass, field
from typing import Any, Literal

from hatesift.core.post import Post

Split = Literal["train", "validation", "test"]
SPLITS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "validation": "validation",
    "val": "validation",
    "valid": "validation",
    "dev": "validation",
    "development": "validation",
    "test": "test",
    "testing": "test",
}


@dataclass(slots=True)
class Row:
    """A post with its labels and other columns, or the reason why the row holds no post."""

    where: str
    post: Post | None = None
    error: str | None = None
    id: str | int | None = None
    split: Split | None = None
    fields: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Fault:
    """Stands for a record that could not be parsed. `cells` holds what could be made out."""

    cause: str
    cells: dict[str, Any] = field(default_factory=dict)


# Where a record is, and its cells by the table's own column names.
Record = tuple[str, dict[str, Any] | Fault]


def stable_hash(key: str) -> int:
    """64 bits that are the same in every process and on every machine."""
    return int.from_bytes(hashlib.blake2b(key.encode(errors="replace"), digest_size=8).digest())


def split_by_hash(key: str, validation: float = 0.1, test: float = 0.1) -> Split:
    draw = stable_hash(key) / 2**64
    return "test" if draw < test else "validation" if draw < test + validation else "train"
