"""Names the language of a text, when that is clear."""

from functools import lru_cache

import pycld2
import regex

# Shorter texts are too easily mistaken for a neighbouring language.
_ENOUGH_BYTES = 50
_SAMPLE_CHARS = 2000
_NOT_TEXT = regex.compile(r"[\p{C}]")
_OLD_CODES = {"iw": "he", "jw": "jv"}


def primary(tag: str) -> str:
    """`pt-BR` and `PT_br` are `pt`."""
    code = tag.strip().lower().replace("_", "-").partition("-")[0]
    return _OLD_CODES.get(code, code)


@lru_cache(maxsize=1)  # A verdict asks twice in a row: for support, and for the policy.
def clear_language(text: str) -> str | None:
    sample = text[:_SAMPLE_CHARS]
    if not sample.isprintable():
        sample = _NOT_TEXT.sub(" ", sample)
    reliable, size, [(_, code, percent, _), *_] = pycld2.detect(sample, isPlainText=True)
    return primary(code) if reliable and size >= _ENOUGH_BYTES and percent >= 80 and code != "un" else None
