"""Cuts a text into the words that a classical model counts, and into overlapping windows of them."""

from collections.abc import Collection
from itertools import pairwise

import regex

from hatesift.core.errors import InputError
from hatesift.core.plugins import need
from hatesift.core.reading import Span
from hatesift.core.sections.classical import ClassicalSettings
from hatesift.encoders.text.normalize import normalize
from hatesift.encoders.text.tokens import SENTENCE_END, cuts

# Scripts without spaces must fill windows too: each Han character is a word, and no word is longer than 30.
_WORD = regex.compile(r"\p{Han}|[^\W\p{Han}]{1,30}|[^\w\s]{1,30}")
_LETTER = regex.compile(r"\w")
# Fewer words than this say too little to be judged without their neighbours.
_SHORTEST_SENTENCE = 4


class Wording:
    """A text's wording is its words as they are counted, with a space between each two."""

    def __init__(self, settings: ClassicalSettings, stop_words: Collection[str], *, ethiopic: bool) -> None:
        self._settings, self._stop_words, self._ethiopic = settings, frozenset(stop_words), ethiopic
        self._lemmatize = need("simplemma").lemmatize if settings.lemmas else None
        try:
            self._joined(["word"])
        except ValueError:
            raise InputError(f"classical.lemmas: simplemma has no language '{settings.lemmas}'.") from None

    def whole(self, text: str) -> str:
        return self._joined(_WORD.findall(normalize(text, ethiopic=self._ethiopic).text))

    def windows(self, text: str) -> dict[str, Span]:
        """The wording of each distinct window, and its place in `text`. There is always one."""
        clean, size = normalize(text, ethiopic=self._ethiopic), self._settings.window_words
        found = list(_WORD.finditer(clean.text))
        words, offsets = [each[0] for each in found], [each.span() for each in found]
        if len(words) <= size:
            return {self._joined(words): (0, len(text))}
        windows: dict[str, Span] = {}
        # Words are counted against all others in their window, so each sentence also gets a hearing alone.
        for start, end in (*_sentences(clean.text, offsets, size), *cuts(clean.text, offsets, size)):
            span = clean.original((offsets[start][0], offsets[end - 1][1]))
            windows.setdefault(self._joined(words[start:end]), span)
        return windows

    def _joined(self, words: list[str]) -> str:
        if not self._settings.punctuation:
            words = [word for word in words if _LETTER.match(word)]
        words = [word for word in words if word not in self._stop_words]
        if self._lemmatize:
            words = [self._lemmatize(word, self._settings.lemmas).lower() for word in words]
        return " ".join(words)


def _sentences(text: str, offsets: list[Span], most_words: int) -> list[Span]:
    ends = {match.end() for match in SENTENCE_END.finditer(text)}
    # A line break ends a sentence one place after its last word.
    breaks = [index + 1 for index, (_, end) in enumerate(offsets) if end in ends or text[end : end + 1] == "\n"]
    ranges = pairwise([0, *breaks, len(offsets)])
    return [(start, end) for start, end in ranges if _SHORTEST_SENTENCE <= end - start <= most_words]
