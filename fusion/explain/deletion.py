"""Searches for the fewest words whose deletion changes a decision. Each try judges the whole post again."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import combinations
from math import comb

from hatesift.core.reading import Reading
from hatesift.core.verdict import Decision, Deletion, Verdict
from hatesift.fusion.decide import Header, decide, harm_of
from hatesift.fusion.evidence import of_words
from hatesift.fusion.explain.clues import View
from hatesift.fusion.explain.edits import Stretch, runs, whole_passages, without_words, words_in
from hatesift.fusion.explain.occlusion import MOST_WINDOWS, effects
from hatesift.fusion.model import Model

# The work that one post may take: so many tries, and so many characters in all of them together.
_MOST_TRIES, _MOST_CHARS = 400, 100_000
# A picture or a stretch of sound is fused again in each try, which counts as this many.
_SIGNAL_CHARS = 100
# However long a post is, it gets these.
_FEWEST_TRIES = 3
# The search grows a deletion by the best of so many words, so many times.
_CHOICES, _STEPS = 8, 6
GAVE_UP = "The search for a deletion reached its limit, and found none."

Cut = frozenset[Stretch]


class SearchLimit(Exception):
    pass


class _Search:
    def __init__(self, model: Model, header: Header, reading: Reading, decision: Decision) -> None:
        self._model, self._header, self._reading, self._decision = model, header, reading, decision
        chars = sum(each.span[1] for each in whole_passages(reading))
        chars += _SIGNAL_CHARS * sum(len(part.signals) for part in reading)
        self.left = min(_MOST_TRIES, max(_FEWEST_TRIES, _MOST_CHARS // max(1, chars)))
        self.tried: dict[Cut, tuple[Decision, float]] = {}
        # An allowed post can only get worse.
        self.towards = 1 if decision == "allow" else -1

    def attempt(self, cuts: Iterable[Cut]) -> None:
        fresh = [cut for cut in dict.fromkeys(cuts) if cut not in self.tried]
        affordable, folder = fresh[: self.left], self._model.folder
        self.left -= len(affordable)
        if readings := [without_words(self._reading, cut) for cut in affordable]:
            logits = self._model.logits(readings)
            decisions = [each.decision for each in decide(folder, [self._header] * len(readings), readings, logits)]
            self.tried.update(
                zip(affordable, zip(decisions, harm_of(folder, logits).tolist(), strict=True), strict=True)
            )
        if len(affordable) < len(fresh):
            raise SearchLimit

    def best(self) -> Cut | None:
        """Of the smallest that work, the one that moves the harm furthest."""
        working = (cut for cut, (decision, _) in self.tried.items() if decision != self._decision)
        return min(working, key=lambda cut: (len(cut), -self._progress(cut)), default=None)

    def _progress(self, cut: Cut) -> float:
        return self.towards * self.tried[cut][1]

    def take_strongest(self, ranked: list[Stretch]) -> None:
        """The first 1, 2, 4... words, which finds a deletion in few tries."""
        size = 1
        while not self.best() and size < 2 * len(ranked):
            self.attempt([frozenset(ranked[:size])])
            size *= 2

    def shrink(self) -> None:
        """Puts back words for as long as the decision stays changed."""
        last = None
        while (best := self.best()) and best != last and len(best) > 1:
            last = best
            for word in sorted(last):
                if smaller := best - {word}:
                    self.attempt([smaller])
                    best = smaller if self.tried[smaller][0] != self._decision else best

    def grow(self, ranked: list[Stretch]) -> None:
        """Greedily, since words that stand in for each other look weak until one of them is gone."""
        cut: Cut = frozenset()
        while len(cut) + 1 < min(_STEPS + 1, len(self.best() or ranked)):
            self.attempt(choices := [cut | {word} for word in ranked if word not in cut][:_CHOICES])
            cut = max(choices, key=self._progress)

    def exhaust(self, words: list[Stretch]) -> bool:
        """Tries all smaller deletions. False if they are too many."""
        size = 1
        while size < len(self.best() or words):
            if comb(len(words), size) > self.left + sum(len(cut) == size for cut in self.tried):
                return False
            self.attempt(map(frozenset, combinations(words, size)))
            size += 1
        return True


def smallest_deletion(
    model: Model, header: Header, reading: Reading, views: list[View], verdict: Verdict
) -> Deletion | None:
    """None if no deletion seems to change the decision. Raises SearchLimit if the search was cut short without one."""
    assert verdict.explanation
    search, proven = _Search(model, header, reading, verdict.decision), False
    ranked = _ranked(model, views, search.towards)
    # A short post is searched to its last word. In a long one, the words outside the worst windows are left alone.
    passages = whole_passages(reading)
    short = sum(each.span[1] for each in passages) <= _MOST_CHARS // 10
    words = words_in(reading, passages) if short else []
    with suppress(SearchLimit):
        search.take_strongest(ranked)
        search.shrink()
        search.grow(ranked)
        proven = short and search.exhaust(words)
    if not (best := search.best()):
        if not search.left:
            raise SearchLimit
        return None
    decision, harm = search.tried[best]
    weight = abs(verdict.explanation.harm - harm)
    spans = [of_words(reading, run, weight) for run in runs(reading, best)]
    return Deletion(spans=spans, decision=decision, harm=round(harm, 4), proven=proven or len(best) == 1)


def _ranked(model: Model, views: list[View], towards: int) -> list[Stretch]:
    """The words of the worst windows, by how far deleting each moves the harm the wanted way."""
    worded = [
        (view.harm[index], view, window)
        for view in views
        for index, window in enumerate(view.windows)
        if any(item.stream == "words" for item in window)
    ]
    worded.sort(key=lambda each: -each[0])
    found: dict[Stretch, float] = {}
    for _, view, window in [each for each in worded if each[1] is worded[0][1]][:MOST_WINDOWS]:
        found = effects(model, view, window) | found
    return sorted(found, key=lambda word: towards * found[word])
