"""What was found in a post before anything learned looks at it. This is the seam between readers and models."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np

from hatesift.core.post import Modality
from hatesift.core.verdict import Status

# Words go to the text encoder, marked with their source. Each sense has an encoder of its own.
Source = Literal["caption", "writing", "speech"]
Sense = Literal["pixels", "tone", "frames"]
# The scores that other models (`extras.signals`) give to pictures and to sounds.
Cue = Literal["seen", "heard"]
Channel = Literal[Source, Sense, Cue]
# What the fusion network takes in. Words share one input, whatever their source.
Aside = Literal["context", "extras"]
Stream = Literal["words", Sense, Aside]
SOURCES: tuple[Source, ...] = get_args(Source)
SENSES: tuple[Sense, ...] = get_args(Sense)
ASIDES: tuple[Aside, ...] = get_args(Aside)
CHANNELS_OF: dict[Modality, tuple[Channel, ...]] = {
    "text": ("caption",),
    "image": ("writing", "pixels", "seen"),
    "audio": ("speech", "tone", "heard"),
    "video": ("writing", "speech", "frames", "tone", "seen", "heard"),
}
# The length of a recording's windows.
WINDOW_S = 15.0

Span = tuple[int, int]
Box = tuple[int, int, int, int]
Interval = tuple[float, float]


@dataclass(slots=True)
class Line:
    """Where a stretch of a passage was seen or heard."""

    span: Span
    box: Box | None = None
    time_s: Interval | None = None


@dataclass(slots=True)
class TextWindow:
    """Some tokens of a passage. The text encoder fills in the vector and, if asked, the words that carry its label."""

    span: Span
    ids: list[int] = field(default_factory=list)
    token_spans: list[Span] = field(default_factory=list)
    vector: np.ndarray | None = None
    marked: list[tuple[Span, float]] = field(default_factory=list)


@dataclass(slots=True)
class Passage:
    """Words that read on from one another: a caption, one picture's writing, one sound track's speech."""

    source: Literal[Source, "context"]
    text: str
    lines: list[Line] = field(default_factory=list)
    windows: list[TextWindow] = field(default_factory=list)

    def lines_in(self, span: Span) -> list[Line]:
        first = bisect_right(self.lines, span[0], key=lambda line: line.span[1])
        return self.lines[first : bisect_left(self.lines, span[1], key=lambda line: line.span[0])]


@dataclass(slots=True)
class Signal:
    """Frozen features of one picture, or of one window of a recording."""

    # `worded` holds other models' scores of a part's words, and `extras` all that is known besides the content.
    sense: Literal[Sense, Cue, "worded", "extras"]
    values: np.ndarray  # [steps, features], float16
    time_s: Interval | None = None


@dataclass(slots=True)
class Part:
    """The reading of a post's text or of one media item. `channels` were looked at, even if they held nothing."""

    modality: Modality
    channels: list[Channel] = field(default_factory=list)
    passages: list[Passage] = field(default_factory=list)
    signals: list[Signal] = field(default_factory=list)
    status: Status = "checked"
    note: str | None = None
    # A post's last part may be an aside: earlier messages and metadata. It informs each window, and is never judged.
    aside: bool = False
    facts: dict[str, Any] | None = None

    @property
    def text(self) -> str:
        return "\n".join(passage.text for passage in self.passages)

    def take(self, other: Part) -> None:
        """Adds what another reading of the same item found."""
        self.channels += other.channels
        self.passages += other.passages
        self.signals += other.signals
        if other.note:
            self.mark_partial(other.note)

    def mark_partial(self, note: str) -> None:
        if self.status == "checked":
            self.status, self.note = "partial", note
        elif note not in (self.note or ""):
            self.note = f"{self.note} {note}"


def failed(modality: Modality, note: str) -> Part:
    return Part(modality, status="failed", note=note)


Reading = list[Part]


def passages_of(readings: Iterable[Reading]) -> list[Passage]:
    return [passage for reading in readings for part in reading for passage in part.passages]
