"""Copies of a reading with something left out, for the model to judge again. The original is never changed."""

from bisect import bisect_right
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import regex

from hatesift.core.reading import SENSES, Part, Passage, Reading, Signal, Span, Stream

# Where no spaces part the words, each character stands for one. Punctuation around a word is not part of it.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_EDGE = rf"[^\s\p{{P}}{_UNSPACED}]"
_WORD = regex.compile(rf"[{_UNSPACED}]|{_EDGE}(?:[^\s{_UNSPACED}]{{0,38}}{_EDGE})?")


class Stretch(NamedTuple):
    """A span of one passage of one part."""

    part: int
    passage: int
    span: Span

    def passage_in(self, reading: Reading) -> Passage:
        return reading[self.part].passages[self.passage]

    def holds(self, other: Stretch) -> bool:
        return self[:2] == other[:2] and self.span[0] <= other.span[0] and other.span[1] <= self.span[1]


def whole_passages(reading: Reading) -> list[Stretch]:
    return [
        Stretch(index, at, (0, len(passage.text)))
        for index, part in enumerate(reading)
        for at, passage in enumerate([] if part.aside else part.passages)
    ]


def words_in(reading: Reading, stretches: Iterable[Stretch]) -> list[Stretch]:
    return [
        stretch._replace(span=match.span())
        for stretch in stretches
        for match in _WORD.finditer(stretch.passage_in(reading).text, *stretch.span)
    ]


def runs(reading: Reading, words: Iterable[Stretch]) -> list[Stretch]:
    """The words in reading order, joined where only white space lies between them."""
    joined: list[Stretch] = []
    for word in sorted(words):
        same = joined and joined[-1][:2] == word[:2]
        if same and not word.passage_in(reading).text[joined[-1].span[1] : word.span[0]].strip():
            start, end = joined.pop().span
            word = word._replace(span=(start, max(end, word.span[1])))
        joined.append(word)
    return joined


def without_words(reading: Reading, words: Iterable[Stretch]) -> Reading:
    """Passages that lose nothing are shared, and so are not encoded again."""
    changed: dict[tuple[int, int], Passage] = {}
    for (part, at), own in groupby(runs(reading, words), lambda run: (run.part, run.passage)):
        changed[part, at] = _less(reading[part].passages[at], [run.span for run in own])
    touched = {part for part, _ in changed}
    return [
        _reworded(part, [changed.get((index, at), each) for at, each in enumerate(part.passages)])
        if index in touched
        else replace(part)
        for index, part in enumerate(reading)
    ]


def _less(passage: Passage, spans: list[Span]) -> Passage:
    text, kept, position = passage.text, [], 0
    starts, ends, lost = [0], [0], [0]
    for start, end in spans:
        # A space goes with the words, as it would if a person deleted them.
        if start > position and text[start - 1] == " ":
            start -= 1
        elif text[end : end + 1] == " ":
            end += 1
        kept.append(text[position:start])
        position = end
        starts.append(start)
        ends.append(end)
        lost.append(lost[-1] + end - start)

    def moved(offset: int) -> int:
        last = bisect_right(starts, offset) - 1
        return max(offset, ends[last]) - lost[last]

    lines = [replace(line, span=(moved(line.span[0]), moved(line.span[1]))) for line in passage.lines]
    return Passage(
        passage.source, "".join(kept) + text[position:], [line for line in lines if line.span[0] < line.span[1]]
    )


def _reworded(part: Part, passages: list[Passage]) -> Part:
    """Other models' scores of the old words go with them."""
    signals = [signal for signal in part.signals if signal.sense != "worded"]
    return replace(part, passages=[each for each in passages if each.text.strip()], signals=signals)


def excerpt(reading: Reading, stretches: list[Stretch], signals: list[Signal]) -> Reading:
    """One window as a post of its own. Each part's passages are its `stretches`, in order. Times are left behind."""
    kept = {id(signal) for signal in signals}
    parts = []
    for index, part in enumerate(reading):
        own = [(each.passage_in(reading), each.span) for each in stretches if each.part == index]
        passages = [Passage(passage.source, passage.text[start:end]) for passage, (start, end) in own]
        sensed = [
            replace(each, time_s=None)
            for each in part.signals
            if id(each) in kept or each.sense not in (*SENSES, "worded")
        ]
        parts.append(part if part.aside else replace(part, passages=passages, signals=sensed))
    return parts


def _stream_of(signal: Signal) -> Stream:
    if signal.sense in ("pixels", "tone", "frames"):
        return signal.sense
    return "words" if signal.sense == "worded" else "extras"


def streams_of(reading: Reading) -> set[Stream]:
    found: set[Stream] = set()
    for part in reading:
        found.update(map(_stream_of, part.signals))
        if part.passages:
            found.add("context" if part.aside else "words")
        if part.facts:
            found.add("extras")
    return found


def only_streams(reading: Reading, streams: Collection[str]) -> Reading:
    return [
        replace(
            part,
            passages=part.passages if ("context" if part.aside else "words") in streams else [],
            signals=[signal for signal in part.signals if _stream_of(signal) in streams],
            facts=part.facts if "extras" in streams else None,
        )
        for part in reading
    ]
