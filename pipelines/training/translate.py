"""Turns English posts into other languages word by word, which teaches a small model those languages' words."""

import random
import re
from functools import cache

from hatesift.pipelines.data.public_sets import public_set

_WORD = re.compile(r"(?<![@#\w])[a-z]+(?:'[a-z]+)?(?!\w)")
_NOTHING = "-"
# Written without spaces between words.
_GAP = re.compile(r"(?<=[\u4e00-\u9fff]) (?=[\u4e00-\u9fff])")


@cache
def dictionaries() -> dict[str, dict[str, list[str]]]:
    """By language: each English word's translations. recipes/written/README.md describes the files."""
    folder = public_set("written").bundled
    assert folder
    return {
        path.stem: {
            word: choices.split("|")
            for word, _, choices in (line.partition("\t") for line in path.read_text("utf-8").splitlines())
        }
        for path in sorted(folder.glob("dictionary/*.tsv"))
    }


def translated(text: str, language: str, chance: random.Random) -> str:
    """A word that the dictionary lacks stays as it is."""
    dictionary = dictionaries()[language]

    def swap(found: re.Match[str]) -> str:
        choice = chance.choice(dictionary.get(found[0], [found[0]]))
        return "" if choice == _NOTHING else choice

    return _GAP.sub("", " ".join(_WORD.sub(swap, text.lower().replace("’", "'")).split()))
