"""Finds the pieces of a post that raise its harm: stretches of words, pictures, and stretches of sound or frames."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hatesift.core.reading import ASIDES, SENSES, Reading, Span
from hatesift.core.verdict import Explanation
from hatesift.fusion.explain.edits import Stretch
from hatesift.fusion.explain.shares import shapley
from hatesift.fusion.model import Model
from hatesift.fusion.neural import NeuralModel
from hatesift.fusion.vote import VoteModel, unencoded
from hatesift.fusion.windows import Sensed, Window, Words

_MOST_WINDOWS = 20
# Evidence fainter than this is noise, and would only cast doubt on a harmless post.
FAINTEST = 0.01


@dataclass(slots=True)
class View:
    """How one model, or one member of a vote, saw a post. The windows point into this `reading`."""

    model: Model
    reading: Reading
    windows: list[Window]
    harm: np.ndarray

    def stretch_of(self, item: Words) -> Stretch:
        passages = self.reading[item.part].passages
        at = next(at for at, passage in enumerate(passages) if passage is item.passage)
        return Stretch(item.part, at, item.window.span)


@dataclass(slots=True)
class Clue:
    view: View
    window: Window
    item: Words | Sensed
    weight: float
    # For words: those that matter, each with its strength from 0 to 1. None while only the window is known.
    marked: list[tuple[Span, float]] | None = None


def views_of(model: Model, reading: Reading) -> list[View]:
    """A vote shows the windows of one member only, so each is asked: another may be the one that found harm."""
    if isinstance(model, VoteModel):
        return [view for member in model.members for view in views_of(member, unencoded(reading))]
    found = model.logits([reading])
    return [View(model, reading, found.windows[0], harm) for harm in found.window_harm]


def clues_of(views: list[View], explanation: Explanation) -> list[Clue]:
    """From the worst window, and from others that are more likely harmful than not. Strongest first."""
    shares: dict[str, float] = {each.modality: each.share for each in explanation.modalities}
    clues = [
        clue
        for view in sorted(views, key=lambda view: -view.harm.max())
        for clue in _in_view(view, explanation.harm, shares)
    ]
    # Members cut the words into windows of their own. Those of the member that found the most harm will do.
    worded = next((clue.view for clue in clues if isinstance(clue.item, Words)), None)
    clues = [clue for clue in clues if isinstance(clue.item, Sensed) or clue.view is worded]
    return sorted(clues, key=lambda clue: -clue.weight)


def _in_view(view: View, harm: float, shares: dict[str, float]) -> Iterator[Clue]:
    worst = max(float(view.harm.max()), 1e-9)
    for rank, index in enumerate(np.argsort(-view.harm, kind="stable")[:_MOST_WINDOWS]):
        window, own = view.windows[index], float(view.harm[index])
        if rank and own < 0.5:
            break
        for stream, share in _shares_in(view.model, window, own).items():
            # On the scale of the calibrated harm, and never more than its modality did for the whole post.
            if (weight := min(share / worst * harm, harm, shares.get(stream, 0))) >= FAINTEST:
                for item in (each for each in window if each.stream == stream):
                    marked = item.window.marked if isinstance(item, Words) else None
                    yield Clue(view, window, item, weight, marked or None)


def _shares_in(model: Model, window: Window, harm: float) -> dict[str, float]:
    """So that harmless frames are not blamed for what was said while they were shown."""

    def harm_with(groups: list[tuple[str, ...]]) -> np.ndarray:
        assert isinstance(model, NeuralModel)  # No other kind has several streams in a window.
        logits, _ = model.fuse([[item for item in window if item.stream in (*group, *ASIDES)] for group in groups])
        return model.folder.tasks.harm(model.folder.tasks.probabilities(logits))

    streams = [stream for stream in ("words", *SENSES) if any(item.stream == stream for item in window)]
    return shapley(streams, harm, harm_with) if streams else {}
