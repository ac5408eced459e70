"""Lays a reading out as windows, the unit that a model judges, and finds each post's worst one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hatesift.core.reading import SENSES, SOURCES, WINDOW_S, Part, Passage, Reading, Signal, Stream, TextWindow
from hatesift.core.recipe import Recipe
from hatesift.core.tasks import Tasks
from hatesift.fusion.extras import Extras


@dataclass(slots=True)
class Words:
    part: int
    passage: Passage
    window: TextWindow

    @property
    def stream(self) -> str:
        return "context" if self.passage.source == "context" else "words"

    @property
    def steps(self) -> int:
        vector = self.window.vector
        return 1 if vector is None or vector.ndim == 1 else len(vector)


@dataclass(slots=True)
class Sensed:
    part: int
    signal: Signal

    @property
    def stream(self) -> str:
        return self.signal.sense

    @property
    def steps(self) -> int:
        return len(self.signal.values)


Window = list[Words | Sensed]
# The streams that the text encoder feeds.
WORDED = ("words", "context")


def lay_out(readings: Sequence[Reading], recipe: Recipe, extras: Extras | None) -> list[list[Window]]:
    """Each reading's windows. Earlier messages and extras join every one of them."""
    laid = [windows_of(reading, recipe.fusion.kind != "apart") for reading in readings]
    if not readings or not (extras or recipe.extras.context):
        return laid
    vectors = extras.vectors(readings) if extras else None
    for index, (reading, windows) in enumerate(zip(readings, laid, strict=True)):
        last = len(reading) - 1
        earlier = reading[last].passages if reading and reading[last].aside else []
        asides: Window = [Words(last, passage, passage.windows[-1]) for passage in earlier]
        asides += [] if vectors is None else [Sensed(last, Signal("extras", vectors[index, None]))]
        # A picture or a sound that only other models' signals have read is still judged.
        signalled = not windows and any(part.signals for part in reading)
        laid[index] = [asides] if signalled else [window + asides for window in windows]
    return laid


def windows_of(reading: Reading, together: bool) -> list[Window]:
    """Every item is in at least one window, and windows never outnumber items.

    With `together`, a window holds what a part has at one time, beside a piece of each other modality.
    """
    if not together:
        return [
            [Words(index, passage, window)]
            for index, part in enumerate(reading)
            for passage in part.passages
            for window in passage.windows
        ]
    by_modality: dict[str, list[Window]] = defaultdict(list)
    for index, part in enumerate(reading):
        by_modality[part.modality] += [] if part.aside else _pieces(index, part)
    return _side_by_side(list(by_modality.values()))


def _pieces(index: int, part: Part) -> list[Window]:
    moments: dict[int, dict[str, list[Window]]] = defaultdict(lambda: defaultdict(list))
    for passage in part.passages:
        for window in passage.windows:
            start_s = next((line.time_s[0] for line in passage.lines_in(window.span) if line.time_s), 0)
            moments[int(start_s // WINDOW_S)][passage.source].append([Words(index, passage, window)])
    for signal in (each for each in part.signals if each.sense in SENSES):
        start_s = signal.time_s[0] if signal.time_s else 0
        moments[int(start_s // WINDOW_S)][signal.sense].append([Sensed(index, signal)])
    return [piece for _, channels in sorted(moments.items()) for piece in _side_by_side(list(channels.values()))]


def _side_by_side(columns: list[list[Window]]) -> list[Window]:
    """Joins the n-th entries of all columns. A shorter column starts again."""
    columns = [column for column in columns if column]
    rows = range(max(map(len, columns), default=0))
    return [[item for column in columns for item in column[row % len(column)]] for row in rows]


def shape_of(window: Window) -> tuple[tuple[str, int], ...]:
    return tuple((item.stream, item.steps) for item in window)


def stack(
    windows: Sequence[Window], widths: Mapping[Stream, int], per_token: bool = False
) -> tuple[dict[str, np.ndarray], list[TextWindow]]:
    """The network's padded inputs, and the text windows in use.

    `words` and `context` hold indices into the vectors of that list, one for each window or, with `per_token`, for each
    token. The caller swaps them for vectors: cached ones, or ones with gradients.
    """
    inputs: dict[str, np.ndarray] = {}
    texts: list[TextWindow] = []
    used = 0
    for stream, width in widths.items():
        found: list[list[Any]] = [[item for item in window if item.stream == stream] for window in windows]
        flat = [item for items in found for item in items]
        if stream in WORDED:
            steps = [[len(item.window.ids) or item.steps if per_token else 1 for item in items] for items in found]
            mask = _mask([sum(own) for own in steps])
            texts += [item.window for item in flat]
            inputs[stream] = np.zeros(mask.shape, np.int64)
            inputs[stream][mask] = np.arange(used, used := used + mask.sum())
            if stream == "words":
                inputs["sources"] = np.zeros(mask.shape, np.int64)
                sources = [SOURCES.index(item.passage.source) for item in flat]
                inputs["sources"][mask] = np.repeat(sources, [count for own in steps for count in own] or 0)
        else:
            mask = _mask([sum(item.steps for item in items) for items in found])
            inputs[stream] = np.zeros((*mask.shape, width), np.float32)
            if flat:
                inputs[stream][mask] = np.concatenate([item.signal.values for item in flat])
        inputs[f"{stream}_mask"] = mask
    return inputs, texts


def vectors_of(texts: Sequence[TextWindow], width: int) -> np.ndarray:
    """[vectors, width], with one row of zeros when there is none, for the padding to point at."""
    vectors: list[Any] = [text.vector for text in texts] or [np.zeros(width)]
    return np.concatenate(vectors, dtype=np.float32).reshape(-1, width)


def _mask(lengths: list[int]) -> np.ndarray:
    return np.arange(max([1, *lengths])) < np.array(lengths)[:, None]


def worst(tasks: Tasks, logits: np.ndarray, counts: Sequence[int]) -> np.ndarray:
    """For each post and score, the row of `logits` [windows, keys] that speaks for it. Each post has a window."""
    starts = np.cumsum(counts) - counts
    rows = np.repeat(starts[:, None], logits.shape[1], axis=1)
    for post in np.flatnonzero(np.array(counts) > 1).tolist():
        own = logits[starts[post] : starts[post] + counts[post]]
        for _, task, columns in tasks:
            if task.kind == "multiclass":
                # Classes come from one window, so that they still sum to one.
                chances = tasks.probabilities(own)[:, columns]
                badness = chances[:, task.harmful].sum(1) if task.harmless else chances.max(1)
                rows[post, columns] += badness.argmax()
            else:
                rows[post, columns] += np.where(task.harmful, own[:, columns].argmax(0), own[:, columns].argmin(0))
    return rows
