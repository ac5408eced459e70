"""Undoes the usual disguises of a word, and remembers where each change was made so that spans index the original."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice, product

import regex

from hatesift.core.reading import Span
from hatesift.encoders.text.ethiopic import fold_ethiopic
from hatesift.encoders.text.lexicon import frequency, word_starts

Edit = tuple[int, int, str]

# One visible character that is not plain ASCII, or a control character.
_UNUSUAL = regex.compile(r"(?=[^\t\n\x20-\x7e]|.[\p{M}\u200d])\X", regex.DOTALL)
_MAY_BE_UNUSUAL = regex.compile(
    r"[^\t\n\x20-\x7e\p{L}\p{P}]|[\p{Default_Ignorable_Code_Point}\p{NFKC_QC=N}\p{NFKC_QC=M}İɐ-ʯᴀ-ᵿꜰ-ꞯ]"
)
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\u0640]")
# What is left of these after composition is decoration: strike-through, underline, heaps of accents.
_DECORATION = regex.compile(r"[\u0300-\u036f\u0488\u0489\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff]")
_PICTURE = regex.compile(r"[\p{Extended_Pictographic}\p{Regional_Indicator}]")
_STYLED = regex.compile(r"[ᴀ-ᴢɢɪɴʀʏʙʜʟꜰꜱꞯ\U0001f150-\U0001f189]|^\p{Regional_Indicator}$")
# Scripts in which a zero-width joiner or non-joiner is part of the spelling.
_JOINING = regex.compile(r"[\p{Arabic}\u0900-\u0dff]")

_FOREIGN = "аевкмнорстухіјѕһԁԛԝӏьгпαβεικνορτυχηωμϲɑɡ"
_LATIN = "aebkmhopctyxijshdqwlbrnabeikvoptuxnwucag"
_TO_LATIN = str.maketrans(_FOREIGN, _LATIN)
_TO_CYRILLIC = str.maketrans("aebkmhopctyx", "аевкмнорстух")
# Capitals whose look-alike is not that of their small letter.
_CAPITALS = str.maketrans("ΗΜΝΥΖ", "HMNYZ")
_LOOK_ALIKE = re.compile(f"[{_FOREIGN}]")
_WORD = re.compile(r"[^\W\d_]+")

_LEET = {"0": "o", "1": "il", "3": "e", "4": "a", "5": "s", "7": "t", "8": "b", "9": "g", "@": "a", "$": "s", "!": "i"}
_ODD_LETTERS = re.compile(r"[^\W\d_][\d@$]|[\d@$!][^\W\d_]|([^\W\d_])\1\1")
_LEET_WORD = re.compile(r"[\w@$]+(?:![\w@$]+)*")
_QUANTITY = re.compile(r"\d*(1st|2nd|3rd|\dth)|\$?\d+(am|pm|[kmc][gmb]|[dghkmpx])|\d*0s|.*\d\d\d|@\w{4,}")
_DIGIT_INSIDE = re.compile(r"(?=.{5})[a-z]+(?:[013457@$][a-z]+){1,3}")
_STRETCHED = re.compile(r"([^\W\d_])\1{2,}")
_MAX_WORD = 30
# Three or more lone letters with the same gap between them.
_LONE = r"[a-zà-ɏа-яα-ω\d@$]"
_SPACED = re.compile(
    rf"(?<![\w'’]){_LONE}([ ._*/|-]){_LONE}(?:\1{_LONE}){{1,300}}(?![\w'’])"
    # Two are a word only where wider gaps set them off.
    rf"|(?<=  ){_LONE} {_LONE}(?=  |[.!?,]|$)|^{_LONE} {_LONE}(?=  )"
)


class Normalized:
    """A text under revision. `original` maps a span of `text` back to the text that it started as."""

    def __init__(self, text: str) -> None:
        self.text = text
        # For each pass, each edit as (new start, new end, old start, old end).
        self._passes: list[list[tuple[int, int, int, int]]] = []

    def apply(self, edits: Iterable[Edit]) -> None:
        pieces, moves, done, growth = [], [], 0, 0
        for start, end, new in edits:
            pieces += [self.text[done:start], new]
            done = end
            if len(new) != end - start:
                moves.append((start + growth, start + growth + len(new), start, end))
                growth += len(new) - (end - start)
        if pieces:
            self.text = "".join([*pieces, self.text[done:]])
        if moves:
            self._passes.append(moves)

    def substitute(self, pattern: re.Pattern[str], change: Callable[[str], str]) -> None:
        found = ((match, change(match[0])) for match in pattern.finditer(self.text))
        self.apply((match.start(), match.end(), new) for match, new in found if new != match[0])

    def original(self, span: Span) -> Span:
        start, end = span
        for moves in reversed(self._passes):
            if index := bisect_right(moves, start, key=lambda move: move[0]):
                _, new_end, old_start, old_end = moves[index - 1]
                start = old_start if start < new_end else old_end + start - new_end
            if index := bisect_left(moves, end, key=lambda move: move[0]):
                _, new_end, _, old_end = moves[index - 1]
                end = old_end + max(0, end - new_end)
        return start, max(start, end)


def normalize(original: str, *, ethiopic: bool = False) -> Normalized:
    result = Normalized(fold_ethiopic(original) if ethiopic else original)
    if not (original.isascii() and original.isprintable()) and _MAY_BE_UNUSUAL.search(original):
        result.substitute(_UNUSUAL, _plain)
    latin = result.text.isascii() or _mostly_latin(result.text)
    if latin and not result.text.isascii():
        result.text = result.text.translate(_CAPITALS)
    result.text = result.text.lower()
    if _LOOK_ALIKE.search(result.text):
        result.substitute(_WORD, lambda word: _one_script(word, latin))
    result.apply(_close_gaps(result.text))
    if _ODD_LETTERS.search(result.text):
        result.substitute(_LEET_WORD, lambda word: _respell(word) if len(word) <= _MAX_WORD else word)
    return result


def _close_gaps(text: str) -> Iterator[Edit]:
    for match in _SPACED.finditer(text):
        letters = match[0][::2]
        if sum(map(str.isalpha, letters)) * 2 <= len(letters):
            continue
        starts = word_starts(letters) if match[1] == " " else set()
        for index in range(1, len(letters)):
            if index not in starts:
                gap = match.start() + 2 * index - 1
                yield gap, gap + 1, ""


@lru_cache(maxsize=50_000)
def _respell(word: str) -> str:
    """The real word behind stretched letters, or behind digits that stand for letters."""
    if not _ODD_LETTERS.search(word):
        return word
    if _STRETCHED.search(word):
        word = max([_STRETCHED.sub(r"\1\1", word), _STRETCHED.sub(r"\1", word), word], key=frequency)
    if word.isalpha() or _QUANTITY.fullmatch(word):
        return word
    spellings = islice(product(*(_LEET.get(char, char) for char in word)), 16)
    best = max(map("".join, spellings), key=frequency)
    # A short word must be common, or names such as ps4 would turn into rare words.
    likely = frequency(best) > (1e-4 if len(word) < 4 else 0) or _DIGIT_INSIDE.fullmatch(word)
    return best if likely and best.isalpha() else word


@lru_cache(maxsize=20_000)
def _plain(character: str) -> str:
    """One visible character without styling or invisible company. An emoji becomes its name."""
    if _STYLED.match(character):
        from anyascii import anyascii

        return anyascii(character[0]).strip(":").removeprefix("regional_indicator_")
    folded = unicodedata.normalize("NFKC", character.replace("İ", "I"))
    if _PICTURE.match(folded):
        import emoji

        return emoji.demojize(_DECORATION.sub("", folded), delimiters=(" ", " ")).replace("_", " ").replace("  ", " ")
    if unicodedata.category(folded[0]) == "Cc" or folded == "\u2800":
        return " "
    if _JOINING.match(folded) and folded[-1] in "\u200c\u200d":
        return _INVISIBLE.sub("", folded) + folded[-1]
    return _DECORATION.sub("", _INVISIBLE.sub("", folded)).replace("İ", "I")


_SURELY_LATIN = re.compile(r"[a-zA-Z]")
_SURELY_NOT_LATIN = re.compile(f"(?![{_FOREIGN}ζ])[α-ωа-џ]", re.IGNORECASE)


def _mostly_latin(text: str) -> bool:
    """Judged by the letters that have no look-alike, since a disguise may swap all of the others."""
    return len(_SURELY_LATIN.findall(text)) > 4 * len(_SURELY_NOT_LATIN.findall(text))


def _one_script(word: str, in_latin_text: bool) -> str:
    if word.isascii():
        return word
    if _SURELY_NOT_LATIN.search(word):
        return word.translate(_TO_CYRILLIC) if re.search("[а-я]", word) else word
    if in_latin_text or re.search("[dfgjlnqrsuvwz]", word):
        return word.translate(_TO_LATIN)
    return word.translate(_TO_CYRILLIC) if re.search("[а-я]", word) else word
