"""Lays a reading out as windows, the unit that a model judges, and finds each post's worst one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hatesift.core.reading import SOURCES, WINDOW_S, Channel, Part, Passage, Reading, Signal, Stream, TextWindow
from hatesift.core.tasks import Tasks


@dataclass(slots=True)
class Words:
    part: int
    passage: Passage
    window: TextWindow


@dataclass(slots=True)
class Sensed:
    part: int
    signal: Signal


Window = list[Words | Sensed]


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
        by_modality[part.modality] += _pieces(index, part)
    return _side_by_side(list(by_modality.values()))


def _pieces(index: int, part: Part) -> list[Window]:
    moments: dict[int, dict[Channel, list[Window]]] = defaultdict(lambda: defaultdict(list))
    for passage in part.passages:
        for window in passage.windows:
            start_s = next((line.time_s[0] for line in passage.lines_in(window.span) if line.time_s), 0)
            moments[int(start_s // WINDOW_S)][passage.source].append([Words(index, passage, window)])
    for signal in part.signals:
        start_s = signal.time_s[0] if signal.time_s else 0
        moments[int(start_s // WINDOW_S)][signal.sense].append([Sensed(index, signal)])
    return [piece for _, channels in sorted(moments.items()) for piece in _side_by_side(list(channels.values()))]


def _side_by_side(columns: list[list[Window]]) -> list[Window]:
    """Joins the n-th entries of all columns. A shorter column starts again."""
    columns = [column for column in columns if column]
    rows = range(max(map(len, columns), default=0))
    return [[item for column in columns for item in column[row % len(column)]] for row in rows]


def shape_of(window: Window) -> tuple[tuple[str, int], ...]:
    return tuple(
        ("words", 1) if isinstance(item, Words) else (item.signal.sense, len(item.signal.values)) for item in window
    )


def stack(windows: Sequence[Window], widths: Mapping[Stream, int]) -> tuple[dict[str, np.ndarray], list[TextWindow]]:
    """The network's padded inputs, and the text windows in use.

    `words` holds indices into that list, for the caller to swap for vectors: cached ones, or ones with gradients.
    """
    inputs: dict[str, np.ndarray] = {}
    texts: list[TextWindow] = []
    for stream, width in widths.items():
        if stream == "words":
            found = [[item for item in window if isinstance(item, Words)] for window in windows]
            mask = _mask([len(items) for items in found])
            flat = [item for items in found for item in items]
            texts = [item.window for item in flat]
            inputs["words"], inputs["sources"] = np.zeros((2, *mask.shape), np.int64)
            inputs["words"][mask] = np.arange(len(flat))
            inputs["sources"][mask] = [SOURCES.index(item.passage.source) for item in flat]
        else:
            arrays = [
                [item.signal.values for item in window if isinstance(item, Sensed) and item.signal.sense == stream]
                for window in windows
            ]
            mask = _mask([sum(map(len, each)) for each in arrays])
            inputs[stream] = np.zeros((*mask.shape, width), np.float32)
            if mask.any():
                inputs[stream][mask] = np.concatenate([array for each in arrays for array in each])
        inputs[f"{stream}_mask"] = mask
    return inputs, texts


def vectors_of(texts: Sequence[TextWindow], width: int) -> np.ndarray:
    """[texts, width], with one row of zeros when there is none, for the padding to point at."""
    return np.array([text.vector for text in texts] or [np.zeros(width)], np.float32)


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
