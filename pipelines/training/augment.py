"""Changes training posts in ways that leave their labels true: as evaders, transcribers and long posts do."""

import random
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hatesift.core.reading import SENSES, Part, Passage, Signal
from hatesift.core.sections.training import AugmentSettings
from hatesift.pipelines.training.examples import Example
from hatesift.pipelines.training.translate import dictionaries, translated

_WORD = re.compile(r"[^\W\d_]{4,}")
_PUNCTUATION = re.compile(r"[.,!?;:\"“”«»()]")
_DIGITS = str.maketrans("aeiost", "431057")
_FILLER_CHARS = 280

# What normalisation cannot undo for certain. Each takes a word and a place inside it.
_TYPOS: list[Callable[[str, int], str]] = [
    lambda word, at: word[:at] + word[at + 1] + word[at] + word[at + 2 :],
    lambda word, at: word[:at] + word[at + 1 :],
    lambda word, at: word[:at] + word[at] + word[at:],
    lambda word, at: word[:at] + " " + word[at:],
    lambda word, at: word[:at] + "*" + word[at + 1 :],
    lambda word, at: word[:at] + word[at:].translate(_DIGITS),
    lambda word, _: " ".join(word),
]


def with_typos(text: str, chance: random.Random) -> str:
    """Misspells one word, or about one in twelve of a long text, or runs two words together."""
    for _ in range(1 + text.count(" ") // 12):
        gaps = [at for at, character in enumerate(text) if character == " "]
        if gaps and chance.random() < 0.2:
            at = chance.choice(gaps)
            text = text[:at] + text[at + 1 :]
        elif words := list(_WORD.finditer(text)):
            word = chance.choice(words)
            changed = chance.choice(_TYPOS)(word[0], chance.randrange(1, len(word[0]) - 1))
            text = text[: word.start()] + changed + text[word.end() :]
    return text


def augment(examples: list[Example], settings: AugmentSettings, chance: random.Random) -> list[Example]:
    if settings.image or settings.audio or settings.video:
        examples = [_with_other_media(example, settings, chance) for example in examples]
    if not (settings.typos or settings.transcript or settings.padding or settings.translate):
        return examples
    bland: dict[str | None, list[str]] = defaultdict(list)
    for example in examples:
        text = _caption(example)
        if (
            text
            and len(text) < _FILLER_CHARS // 2
            and not np.isnan(example.target[0])
            and np.nanmax(example.target) == 0
        ):
            bland[example.language].append(text)
    return [_changed(example, settings, bland[example.language], chance) for example in examples]


def _with_other_media(example: Example, settings: AugmentSettings, chance: random.Random) -> Example:
    reading = list(example.reading)
    for index, part in enumerate(reading):
        if part.modality == "text" or chance.random() >= getattr(settings, part.modality):
            continue
        if part.modality == "video":
            signals = [_cut(each, chance) if each.sense in SENSES else each for each in part.signals]
        elif example.altered and (copy := example.altered[index].signals):
            signals = [each for each in part.signals if each.sense not in SENSES] + copy
        else:
            continue
        reading[index] = replace(part, signals=signals)
    return replace(example, reading=reading)


def _cut(signal: Signal, chance: random.Random) -> Signal:
    """Most of a window, played at another speed, so that frames are dropped or repeated."""
    steps = len(signal.values)
    times = np.arange(chance.uniform(0, 0.2) * steps, chance.uniform(0.8, 1) * steps, chance.uniform(0.8, 1.25))
    return replace(signal, values=signal.values[times.astype(int).clip(max=steps - 1)])


def _caption(example: Example) -> str | None:
    match example.reading:
        case [Part(modality="text", aside=False, passages=[passage]), *_]:
            return passage.text
    return None


def _changed(example: Example, settings: AugmentSettings, bland: list[str], chance: random.Random) -> Example:
    if (original := _caption(example)) is None:
        return example
    text = original
    if example.language in ("en", None) and settings.translate and chance.random() < settings.translate:
        text, bland = translated(text, chance.choice(sorted(dictionaries())), chance), []
    if chance.random() < settings.typos:
        text = with_typos(text, chance)
    if chance.random() < settings.transcript:
        text = _PUNCTUATION.sub("", text)
    rationale = example.rationale if text == original else None
    if bland and len(text) < _FILLER_CHARS // 2 and chance.random() < settings.padding:
        # Sometimes one sentence over and over, as those who pad a post on purpose do it.
        fillers = chance.choices(bland, k=chance.randint(1, 6)) if chance.random() < 0.7 else [chance.choice(bland)] * 9
        while len(fillers) > 1 and sum(map(len, fillers)) > _FILLER_CHARS:
            fillers.pop()
        cut = chance.randint(0, len(fillers))
        before = "".join(f"{_as_sentence(filler)} " for filler in fillers[:cut])
        text = " ".join([before + _as_sentence(text), *map(_as_sentence, fillers[cut:])])
        rationale = rationale and [(start + len(before), end + len(before)) for start, end in rationale]
    if text == original or not text.strip():
        return example
    caption = replace(example.reading[0], passages=[Passage("caption", text)])
    return replace(example, reading=[caption, *example.reading[1:]], rationale=rationale)


def _as_sentence(text: str) -> str:
    return f"{text}." if text[-1:].isalnum() else text
