"""Points at what a verdict rests on: words, where they were written, and when they were said."""

from collections.abc import Iterable, Iterator

from hatesift.core.reading import Reading
from hatesift.core.verdict import Decision, Evidence
from hatesift.fusion.explain.clues import FAINTEST, Clue
from hatesift.fusion.explain.edits import Stretch
from hatesift.fusion.windows import Sensed


def evidence_for(clues: Iterable[Clue], decision: Decision) -> list[Evidence]:
    """Strongest first, and each place once."""
    found: dict[tuple[object, ...], Evidence] = {}
    for each in sorted((each for clue in clues for each in _of_clue(clue, decision)), key=lambda each: -each.weight):
        found.setdefault((each.part, each.span, each.time_s), each)
    return list(found.values())


def _of_clue(clue: Clue, decision: Decision) -> Iterator[Evidence]:
    if isinstance(clue.item, Sensed):
        yield Evidence(part=clue.item.part, time_s=clue.item.signal.time_s, weight=round(clue.weight, 4))
        return
    window = clue.view.stretch_of(clue.item)
    # A whole window is pointed at only when there is something to answer for.
    unmarked = [] if decision == "allow" else [(window.span, 1.0)]
    for span, strength in unmarked if clue.marked is None else clue.marked:
        if (weight := strength * clue.weight) >= FAINTEST or decision != "allow":
            yield of_words(clue.view.reading, window._replace(span=span), weight)


def of_words(reading: Reading, words: Stretch, weight: float) -> Evidence:
    passage, (start, end) = words.passage_in(reading), words.span
    offset = sum(len(each.text) + 1 for each in reading[words.part].passages[: words.passage])
    evidence = Evidence(
        part=words.part, text=passage.text[start:end], span=(start + offset, end + offset), weight=round(weight, 4)
    )
    lines = passage.lines_in(words.span)
    if boxes := [line.box for line in lines if line.box]:
        lefts, tops, rights, bottoms = zip(*boxes, strict=True)
        evidence.box = (min(lefts), min(tops), max(rights), max(bottoms))
    if times := [line.time_s for line in lines if line.time_s]:
        evidence.time_s = (min(start for start, _ in times), max(end for _, end in times))
    return evidence
