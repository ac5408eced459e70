"""Whisper: the prompts, times and doubts that any runtime shares, and the int8 runtime for CPUs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import ctranslate2
import numpy as np
from faster_whisper.feature_extractor import FeatureExtractor
from tokenizers import Tokenizer

from hatesift.core.sections.media import SpeechSettings
from hatesift.encoders import hub
from hatesift.encoders.audio.transcriber import Phrase, Transcript
from hatesift.encoders.pieces import SAMPLE_RATE

FULL_WINDOW_S = 30
# The encoder's cost is its window's length. Under 10 s, or with no silence after the speech, errors rise fast.
_SHORTEST_WINDOW_S, _TRAILING_S = 10, 3
_ONE_PHRASE_S = 10
_WORDLESS_S = 1.5
_TICK_S = 0.02


@dataclass(slots=True)
class Decoded:
    tokens: list[int]
    log_odds: float  # The mean for a token.
    no_speech: float


class Network(Protocol):
    shortest_window_s: int

    def encode(self, features: np.ndarray) -> Any: ...

    def language(self, encoded: Any) -> tuple[str, float]:
        """The likeliest language's token, and its probability."""

    def decode(self, encoded: Any, prompt: list[int], max_tokens: int) -> Decoded: ...


class Whisper:
    def __init__(self, folder: Path, network: Network) -> None:
        config = hub.config_in(folder)
        self._network = network
        self._features = FeatureExtractor(feature_size=config["num_mel_bins"])
        self._multilingual = config["vocab_size"] >= 51865
        self._tokenizer = _load_tokenizer(folder)
        self._ids = {token.content: index for index, token in self._tokenizer.get_added_tokens_decoder().items()}
        self._end = self._ids["<|endoftext|>"]
        self._first_time = self._ids["<|notimestamps|>"] + 1

    def transcribe(self, samples: np.ndarray) -> Transcript:
        window_s = max(self._network.shortest_window_s, math.ceil(len(samples) / SAMPLE_RATE) + _TRAILING_S)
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
        length_s = len(samples) / SAMPLE_RATE
        features = self._features(np.pad(samples, (0, window_s * SAMPLE_RATE - len(samples))), padding=0)
        encoded = self._network.encode(np.ascontiguousarray(features[None], np.float32))
        language, certainty = self._network.language(encoded) if self._multilingual else ("<|en|>", 1.0)
        prompt = ["<|startoftranscript|>", *([language, "<|transcribe|>"] if self._multilingual else [])]
        if length_s <= _ONE_PHRASE_S:
            prompt.append("<|notimestamps|>")
        max_tokens = min(220, 24 + int(length_s * (8 if language == "<|en|>" else 20)))
        result = self._network.decode(encoded, [self._ids[token] for token in prompt], max_tokens)
        phrases = list(self._phrases(result.tokens, length_s))
        looping = len(result.tokens) >= max_tokens - len(prompt)
        # Given a language that it lacks, Whisper picks some other one, often firmly, and writes it badly.
        floor = -1.1 if language == "<|en|>" and certainty > 0.8 else -0.7 if certainty > 0.5 else -0.35
        clear = bool(phrases) and result.log_odds > floor and not looping
        if not clear and result.no_speech > 0.6:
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


class CompiledWhisper:
    """The network on CTranslate2, in int8. It is converted once, on this machine."""

    shortest_window_s = _SHORTEST_WINDOW_S

    def __init__(self, folder: Path, settings: SpeechSettings, threads: int) -> None:
        def convert(into: Path) -> None:
            hub.quiet()
            ctranslate2.converters.TransformersConverter(str(folder)).convert(
                str(into), quantization="int8", force=True
            )

        # The folder, unlike the name, tells one download from the next.
        converted = hub.made_once("whisper", [str(folder), settings.revision], convert)
        self._model = ctranslate2.models.Whisper(str(converted), compute_type="int8", intra_threads=threads)

    def encode(self, features: np.ndarray) -> Any:
        return self._model.encode(ctranslate2.StorageView.from_array(features))

    def language(self, encoded: Any) -> tuple[str, float]:
        return self._model.detect_language(encoded)[0][0]

    def decode(self, encoded: Any, prompt: list[int], max_tokens: int) -> Decoded:
        # CTranslate2 gives the answer half of `max_length`, and keeps the rest for a prompt.
        (result,) = self._model.generate(
            encoded, [prompt], beam_size=1, max_length=2 * max_tokens, return_scores=True, return_no_speech_prob=True
        )
        tokens = result.sequences_ids[0]
        return Decoded(tokens, result.scores[0] * len(tokens) / (len(tokens) + 1), result.no_speech_prob)
