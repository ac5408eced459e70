"""What the decoding process is asked for, and the pieces that it sends back."""

from dataclasses import dataclass, field

import numpy as np

from hatesift.core.errors import InputError
from hatesift.core.limits import Limits

SAMPLE_RATE = 16_000


@dataclass(frozen=True, slots=True)
class Request:
    limits: Limits
    threads: int
    writing: bool  # Frames on which the writing may have changed.
    every_s: float | None  # Frames for the image encoder: this often, and at each change of scene.
    sound: bool
    cover_art: bool

    @property
    def pictures(self) -> bool:
        return self.writing or self.every_s is not None


@dataclass(slots=True)
class Picture:
    """A still picture or a chosen frame: upright, opaque, and no larger than reading needs."""

    rgb: np.ndarray  # [height, width, 3], uint8
    displayed: tuple[int, int]  # Width and height before it was shrunk.
    time_s: float | None = None
    for_writing: bool = True
    for_encoder: bool = True


@dataclass(slots=True)
class Unchanged:
    """The image encoder is due a frame, and it would be the same as the last."""

    time_s: float


@dataclass(slots=True)
class Sound:
    """The next stretch of a sound track."""

    samples: np.ndarray  # [channels, samples], float32 at SAMPLE_RATE
    start_s: float

    @property
    def end_s(self) -> float:
        return self.start_s + self.samples.shape[1] / SAMPLE_RATE

    def leads_to(self, other: Sound) -> bool:
        return len(self.samples) == len(other.samples) and abs(other.start_s - self.end_s) < 0.1

    def joined(self, other: Sound) -> Sound:
        return Sound(np.hstack([self.samples, other.samples]), self.start_s)

    def after(self, count: int) -> Sound:
        return Sound(self.samples[:, count:], self.start_s + count / SAMPLE_RATE)


@dataclass(slots=True)
class TrackEnd:
    """Tracks come one after another, and each ends with this."""

    time_s: float


@dataclass(slots=True)
class Damage:
    """Some of the file was not read."""

    note: str


# None says only that the decoder is still getting on.
Piece = Picture | Unchanged | Sound | TrackEnd | Damage | None


def too_many_pixels(limits: Limits) -> InputError:
    return InputError(f"The picture is over the limit of {limits.max_pixels:,} pixels (limits.max_pixels).")


def check_pixels(width: int, height: int, limits: Limits) -> None:
    if width * height > limits.max_pixels:
        raise too_many_pixels(limits)


def check_length(time_s: float, frames: int, limits: Limits) -> None:
    if time_s > limits.max_duration_s:
        raise InputError(f"The recording is over the limit of {limits.max_duration_s:g} s (limits.max_duration_s).")
    if frames > limits.max_frames:
        raise InputError(f"The recording is over the limit of {limits.max_frames:,} frames (limits.max_frames).")


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a stream comes from: an address, or an open file."""

    address: str = field(repr=False)  # It may hold a secret.
    descriptor: int | None = None
    # None leaves it to the source: one that states no length is live.
    live: bool | None = None


@dataclass(slots=True)
class Resume:
    """How far a live source had come when it dropped."""

    end_s: float = 0.0
    since: float | None = None  # When it last gave anything, by `time.monotonic`.
    seen: tuple[int, ...] = ()  # Marks of its last packets.


@dataclass(slots=True)
class Connected:
    live: bool


@dataclass(slots=True)
class Missed:
    """A stretch of a stream that was not decoded."""

    kind: str
    time_s: tuple[float, float]
    cause: str
    count: int | None = None


@dataclass(slots=True)
class Closed:
    """The last piece of a connection. A `fault` is None when the source ended in good order."""

    fault: str | None
    resume: Resume
    finished: bool = False  # There will be no more, even if it was live.


# Sound and pictures come with the number of their track.
StreamPiece = tuple[int, Sound | Picture] | Connected | Missed | Closed | None
