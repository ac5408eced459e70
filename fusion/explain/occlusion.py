"""Finds the words that matter to any kind of model, by judging a window again without each of them."""

from typing import NamedTuple

import numpy as np

from hatesift.core.reading import Reading, Signal
from hatesift.fusion.decide import harm_of
from hatesift.fusion.explain.clues import Clue, View
from hatesift.fusion.explain.edits import Stretch, excerpt, runs, without_words, words_in
from hatesift.fusion.model import Model
from hatesift.fusion.windows import Sensed, Window, Words

# These bound the work for a post of any length. In a longer window, words are left out several at a time.
MOST_WINDOWS, _MOST_PROBES = 3, 100
_LONGEST_CHARS = 1500
# In log-odds. A word counts if it does this much, and this share of what the strongest does.
_LEAST_EFFECT, _LEAST_SHARE = 0.02, 0.3


class _Scene(NamedTuple):
    """What a window holds."""

    reading: Reading
    stretches: list[Stretch]
    signals: list[Signal]


def log_odds(harm: np.ndarray) -> np.ndarray:
    """Beside other hate, a hateful word hardly moves the chance, but it still moves the odds."""
    return np.log(harm.clip(1e-9) / (1 - harm).clip(1e-9))


def effects(model: Model, view: View, window: Window) -> dict[Stretch, float]:
    """For each word of the window, how far the log-odds of harm fall without it."""
    stretches = [view.stretch_of(item) for item in window if isinstance(item, Words) and item.stream == "words"]
    scene = _Scene(view.reading, stretches, [item.signal for item in window if isinstance(item, Sensed)])
    scene = scene._replace(stretches=sorted(_worst_piece(model, scene, each) for each in stretches))
    words = words_in(scene.reading, scene.stretches)
    if not words:
        return {}
    alone, size = excerpt(*scene), -(-len(words) // _MOST_PROBES)
    # First, so that the probes share the passages that it has encoded.
    [whole] = _odds(model, [alone])
    groups = [words[start : start + size] for start in range(0, len(words), size)]
    left = _odds(model, [without_words(alone, [_in_excerpt(scene, word) for word in group]) for group in groups])
    return {word: float(whole - odds) for group, odds in zip(groups, left, strict=True) for word in group}


def mark(model: Model, clues: list[Clue]) -> None:
    """Narrows the strongest windows' clues to words. One stays whole if no single word of its window matters."""
    by_window: dict[int, list[Clue]] = {}
    for clue in (each for each in clues if isinstance(each.item, Words)):
        by_window.setdefault(id(clue.window), []).append(clue)
    for own in list(by_window.values())[:MOST_WINDOWS]:
        view = own[0].view
        found = effects(model, view, own[0].window)
        if (strongest := max(found.values(), default=0)) < _LEAST_EFFECT:
            continue
        counted = {word: effect / strongest for word, effect in found.items() if effect >= _LEAST_SHARE * strongest}
        for clue in own:
            assert isinstance(clue.item, Words)
            clue.marked = [
                (run.span, max(strength for word, strength in counted.items() if run.holds(word)))
                for run in runs(view.reading, filter(view.stretch_of(clue.item).holds, counted))
            ]


def _odds(model: Model, readings: list[Reading]) -> np.ndarray:
    return log_odds(harm_of(model.folder, model.logits(readings)))


def _in_excerpt(scene: _Scene, word: Stretch) -> Stretch:
    own = [each for each in scene.stretches if each.part == word.part]
    at = next(at for at, each in enumerate(own) if each.holds(word))
    return Stretch(word.part, at, (word.span[0] - own[at].span[0], word.span[1] - own[at].span[0]))


def _worst_piece(model: Model, scene: _Scene, stretch: Stretch) -> Stretch:
    """A window may be very long, as when it is mostly padding. It is halved, with overlap, until it is short."""
    while (length := stretch.span[1] - stretch.span[0]) > _LONGEST_CHARS:
        (start, end), size = stretch.span, length * 3 // 5
        pieces = [stretch._replace(span=span) for span in ((start, start + size), (end - size, end))]
        stretch = pieces[_odds(model, [excerpt(scene.reading, [piece], scene.signals) for piece in pieces]).argmax()]
    return stretch
