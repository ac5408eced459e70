"""Whisper: its windows, prompts, times and doubts."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from hatesift.encoders import hub
from hatesift.encoders.audio.mels import Mels
from hatesift.encoders.audio.transcriber import Phrase, Transcript
from hatesift.encoders.audio.whisper_search import Network, Search, Write
from hatesift.encoders.pieces import SAMPLE_RATE

FULL_WINDOW_S = 30
# The encoder's cost is its window's length. Under 10 s, or with no silence after the speech, errors rise fast.
_SHORTEST_WINDOW_S, _TRAILING_S = 10, 3
_WORDLESS_S = 1.5
_TICK_S = 0.02


class Whisper:
    def __init__(self, folder: Path, revision: str | None, threads: int) -> None:
        config = hub.config_in(folder)
        self._network = Network(folder, revision, threads)
        self._features = Mels(config["num_mel_bins"])
        self._multilingual = config["vocab_size"] >= 51865
        self._tokenizer = _load_tokenizer(folder)
        self._ids = {token.content: index for index, token in self._tokenizer.get_added_tokens_decoder().items()}
        self._end = self._ids["<|endoftext|>"]
        self._first_time = self._ids["<|notimestamps|>"] + 1
        stated = folder / "generation_config.json"
        suppressed = (json.loads(stated.read_bytes()) if stated.is_file() else config).get("suppress_tokens") or []
        self._search = Search(self._end, self._first_time, suppressed)

    def transcribe(self, samples: np.ndarray) -> Transcript:
        window_s = max(_SHORTEST_WINDOW_S, math.ceil(len(samples) / SAMPLE_RATE) + _TRAILING_S)
        transcript, retry = self._attempt(samples, min(window_s, FULL_WINDOW_S))
        if retry and window_s < FULL_WINDOW_S:
            # The model was trained on full windows, and now and then a short one throws it.
            second, _ = self._attempt(samples, FULL_WINDOW_S)
            transcript = second if second.clear and second.phrases else transcript
        end_s = transcript.phrases[-1].end_s if transcript.phrases else 0
        if 1 <= end_s < len(samples) / SAMPLE_RATE - _WORDLESS_S:
            # It stopped before the speech did.
            rest = self.transcribe(samples[round(end_s * SAMPLE_RATE) :])
            transcript.phrases += [Phrase(each.text, each.start_s + end_s, each.end_s + end_s) for each in rest.phrases]
            transcript.clear &= rest.clear
        return transcript

    def _attempt(self, samples: np.ndarray, window_s: int) -> tuple[Transcript, bool]:
        """The transcript, and whether a longer window might improve on it."""
        features = self._features(np.pad(samples, (0, window_s * SAMPLE_RATE - len(samples))))
        with self._network.hearing(features) as write:
            return self._written(write, len(samples) / SAMPLE_RATE)

    def _written(self, write: Write, length_s: float) -> tuple[Transcript, bool]:
        logits = write([start := self._ids["<|startoftranscript|>"]])
        odds = np.exp(logits - logits.max())
        no_speech, languages = odds[self._first_time - 2] / odds.sum(), odds[start + 1 : self._ids["<|translate|>"]]
        language, certainty = "<|en|>", 1.0
        if self._multilingual:
            language = str(self._tokenizer.id_to_token(start + 1 + int(languages.argmax())))
            certainty = languages.max() / languages.sum()
            logits = write([self._ids[language], self._ids["<|transcribe|>"]])
        max_tokens = min(220, 24 + int(length_s * (8 if language == "<|en|>" else 20)))
        tokens, log_odds = self._search(write, logits, max_tokens)
        phrases, looping = list(self._phrases(tokens, length_s)), len(tokens) >= max_tokens
        # Given a language that it lacks, Whisper picks some other one, often firmly, and writes it badly.
        floor = -1.1 if language == "<|en|>" and certainty > 0.8 else -0.7 if certainty > 0.5 else -0.35
        clear = bool(phrases) and log_odds > floor and not looping
        if not clear and no_speech > 0.6:
            # A cough or a bang, if it is short. If not, the voice detector is more to be believed.
            return Transcript([], clear=length_s < _WORDLESS_S), False
        return Transcript(phrases, clear), not clear and language == "<|en|>"

    def _phrases(self, tokens: list[int], length_s: float) -> Iterator[Phrase]:
        words: list[int] = []
        start_s = 0.0
        for token in [*tokens, self._first_time + math.ceil(length_s / _TICK_S)]:
            if token < self._end:
                words.append(token)
            elif token >= self._first_time:
                time_s = min(length_s, (token - self._first_time) * _TICK_S)
                if any(map(str.isalnum, text := self._tokenizer.decode(words).strip())):
                    yield Phrase(text, start_s, max(start_s, time_s))
                words, start_s = [], time_s


def _load_tokenizer(folder: Path) -> Tokenizer:
    if (folder / "tokenizer.json").is_file():
        return Tokenizer.from_file(str(folder / "tokenizer.json"))
    # Many fine-tuned models come with only a vocabulary and merges.
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder).backend_tokenizer
