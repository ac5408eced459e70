"""Cuts a text into overlapping windows of tokens, so that nothing of a long text goes unread."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path

from tokenizers import Tokenizer

from hatesift.core.reading import Span, TextWindow
from hatesift.core.sections.text import TextSettings
from hatesift.encoders import hub
from hatesift.encoders.text.normalize import normalize

# Beside the weights of an encoder that is built on word vectors.
VOCABULARY = "vocabulary.json"
SENTENCE_END = re.compile(r"[.!?][\"'”’)]{0,3}(?=\s)|[\n。؟।።]")


def load_tokenizer(settings: TextSettings, weights: Path | None = None) -> Tokenizer:
    if settings.vectors and weights:
        return Tokenizer.from_file(str(weights.with_name(VOCABULARY)))

    def save_into(folder: Path) -> None:
        from transformers import AutoTokenizer

        AutoTokenizer.from_pretrained(hub.fetch(settings)).backend_tokenizer.save(str(folder / "tokenizer.json"), False)

    folder = hub.made_once("tokenizer", [settings.backbone, settings.revision], save_into)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    # A post that spells out a control token, such as </s>, is only text.
    tokenizer.encode_special_tokens = True
    return tokenizer


class Windower:
    def __init__(self, settings: TextSettings, weights: Path | None = None) -> None:
        self.tokenizer = load_tokenizer(settings, weights)
        self._size, self._ethiopic = settings.window_tokens, settings.ethiopic
        probe = self.tokenizer.encode("a")
        first, last = probe.special_tokens_mask.index(0), probe.special_tokens_mask[::-1].index(0)
        self._before, self._after = probe.ids[:first], probe.ids[len(probe.ids) - last :]

    def __call__(self, texts: Sequence[str], *, token_spans: bool = False) -> list[list[TextWindow]]:
        """Each text's distinct windows. A text always has at least one."""
        normalized = [normalize(text, ethiopic=self._ethiopic) for text in texts]
        encodings = self.tokenizer.encode_batch([each.text for each in normalized], add_special_tokens=False)
        results = []
        for text, clean, encoding in zip(texts, normalized, encodings, strict=True):
            ids = encoding.ids
            if len(ids) <= self._size and not token_spans:
                results.append([TextWindow((0, len(text)), self._before + ids + self._after)])
                continue
            offsets = encoding.offsets
            windows: dict[tuple[int, ...], TextWindow] = {}
            for start, end in cuts(clean.text, offsets, self._size):
                whole = end - start == len(ids)
                span = (0, len(text)) if whole else clean.original((offsets[start][0], offsets[end - 1][1]))
                window = TextWindow(span, self._before + ids[start:end] + self._after)
                if token_spans:
                    spans = [clean.original(offset) for offset in offsets[start:end]]
                    window.token_spans = [(0, 0)] * len(self._before) + spans + [(0, 0)] * len(self._after)
                windows.setdefault(tuple(window.ids), window)
            results.append(list(windows.values()))
        return results


def cuts(text: str, offsets: list[Span], size: int) -> Iterator[Span]:
    """Token ranges that overlap, and that start and end with a sentence where one is near."""
    ends = [end for _, end in offsets]
    breaks = [bisect_right(ends, match.end()) for match in SENTENCE_END.finditer(text)] if len(ends) > size else []

    def last_break(low: int, high: int) -> int:
        index = bisect_left(breaks, high + 1) - 1
        return breaks[index] if index >= 0 and breaks[index] >= low else high

    start = 0
    while start + size < len(offsets):
        end = last_break(start + size * 3 // 4, start + size)
        yield start, end
        start = last_break(end - size // 2, end - size // 6)
    yield start, len(offsets)
