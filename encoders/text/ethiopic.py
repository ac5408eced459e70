"""Amharic spells one sound with several letters, and writers choose freely among them."""


def _row(first: str, like: str) -> dict[int, str]:
    """A consonant's seven vowel forms stand in a row."""
    return {ord(first) + vowel: chr(ord(like) + vowel) for vowel in range(7)}


_ROWS = _row("ሐ", "ሀ") | _row("ኀ", "ሀ") | _row("ሠ", "ሰ") | _row("ዐ", "አ") | _row("ፀ", "ጸ")
# After these two consonants, the first and fourth vowels sound the same.
_VOWELS = str.maketrans("ሃኣ", "ሀአ")
_PUNCTUATION = str.maketrans("፡።፣፤፥፦፧", " .,;::?")
_FOLDS = {letter: like.translate(_VOWELS) for letter, like in _ROWS.items()} | _VOWELS | _PUNCTUATION


def fold_ethiopic(text: str) -> str:
    """One character for one, so that offsets hold. Two word spaces are a typed full stop."""
    return text.replace("፡፡", "። ").translate(_FOLDS)
