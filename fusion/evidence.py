"""Points at what a verdict rests on: words, where they were written, and when they were said."""

from collections.abc import Iterator

import numpy as np

from hatesift.core.reading import ASIDES, Reading, Span
from hatesift.core.verdict import Evidence
from hatesift.fusion.windows import Sensed, Window, Words

_MOST_WINDOWS = 20


def evidence_for(reading: Reading, windows: list[Window], harm: np.ndarray) -> list[Evidence]:
    """Evidence from the worst window and from others that are more likely harmful than not, strongest first."""
    found: dict[tuple[object, ...], Evidence] = {}
    for rank, index in enumerate(np.argsort(-harm)[:_MOST_WINDOWS]):
        if rank and harm[index] < 0.5:
            break
        for item in (each for each in windows[index] if each.stream not in ASIDES):
            for each in _of_item(reading, item, float(harm[index])):
                found.setdefault((each.part, each.span, each.time_s), each)
    return sorted(found.values(), key=lambda each: -each.weight)


def _of_item(reading: Reading, item: Words | Sensed, harm: float) -> Iterator[Evidence]:
    if isinstance(item, Sensed):
        if item.signal.time_s:
            yield Evidence(part=item.part, time_s=item.signal.time_s, weight=round(harm, 4))
        return
    offset = 0
    for passage in reading[item.part].passages:
        if passage is item.passage:
            break
        offset += len(passage.text) + 1
    # A model that learned no rationales can point only at the window.
    for span, weight in item.window.marked or [(item.window.span, 1.0)]:
        yield _placed(item, span, offset, weight * harm)


def _placed(item: Words, span: Span, offset: int, weight: float) -> Evidence:
    evidence = Evidence(
        part=item.part,
        text=item.passage.text[span[0] : span[1]],
        span=(span[0] + offset, span[1] + offset),
        weight=round(weight, 4),
    )
    lines = item.passage.lines_in(span)
    if boxes := [line.box for line in lines if line.box]:
        lefts, tops, rights, bottoms = zip(*boxes, strict=True)
        evidence.box = (min(lefts), min(tops), max(rights), max(bottoms))
    if times := [line.time_s for line in lines if line.time_s]:
        evidence.time_s = (min(start for start, _ in times), max(end for _, end in times))
    return evidence
