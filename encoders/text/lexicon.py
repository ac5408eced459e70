"""Tells real words from disguised ones, by how often they are used."""

import math
from functools import cache

# The Latin-script languages whose words we can restore from digits or spaced-out letters.
_LANGUAGES = ("en", "es", "pt", "it", "fr", "de", "nl", "pl")
_LONGEST_WORD = 20
# Dearer than the rarest listed word, whose cost is near 18.
_UNKNOWN_WORD, _UNKNOWN_LETTER = 19.0, 2.0


@cache
def _frequencies(language: str) -> dict[str, float]:
    from wordfreq import get_frequency_dict

    return get_frequency_dict(language, "large" if language == "en" else "small")


def frequency(word: str) -> float:
    """The word's share of all words in English, or else in the first language that has it."""
    return next((share for language in _LANGUAGES if (share := _frequencies(language).get(word))), 0.0)


def word_starts(letters: str) -> set[int]:
    """Where words most likely start in letters that were written without spaces."""
    return min((_segment(letters, _frequencies(language)) for language in _LANGUAGES), key=lambda found: found[0])[1]


def _segment(letters: str, frequencies: dict[str, float]) -> tuple[float, set[int]]:
    best = [(0.0, 0)]
    for end in range(1, len(letters) + 1):
        options = []
        for start in range(max(0, end - _LONGEST_WORD), end):
            share = frequencies.get(letters[start:end])
            cost = -math.log(share) if share else _UNKNOWN_WORD + _UNKNOWN_LETTER * (end - start)
            options.append((best[start][0] + cost, start))
        best.append(min(options))
    starts, end = set(), len(letters)
    while end:
        end = best[end][1]
        starts.add(end)
    return best[-1][0], starts
