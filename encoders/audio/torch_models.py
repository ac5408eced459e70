"""Speech models that run in torch: CTC models anywhere, and Whisper on a GPU. A GPU runs them in half precision."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from hatesift.encoders import hub
from hatesift.encoders.audio.transcriber import Phrase, Transcript
from hatesift.encoders.audio.whisper import FULL_WINDOW_S, Decoded
from hatesift.encoders.pieces import SAMPLE_RATE

_PAUSE_S = 0.5
_CLEAR = 0.85


def _load(kind: Any, folder: Path, device: str) -> Any:
    hub.quiet()
    dtype = torch.float32 if device == "cpu" else torch.float16
    return kind.from_pretrained(folder, dtype=dtype, use_safetensors=True).to(device).eval()


class Ctc:
    def __init__(self, folder: Path, device: str) -> None:
        self._model = _load(transformers.AutoModelForCTC, folder, device)
        self._features = transformers.AutoFeatureExtractor.from_pretrained(folder)
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    @torch.inference_mode()
    def transcribe(self, samples: np.ndarray) -> Transcript:
        samples = np.pad(samples, (0, max(0, SAMPLE_RATE // 4 - len(samples))))
        inputs = self._features(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        logits = self._model(**inputs.to(device=self._model.device, dtype=self._model.dtype)).logits[0]
        odds, best = (values.cpu().numpy() for values in logits.float().softmax(dim=-1).max(dim=-1))
        spoken = np.flatnonzero(best != self._tokenizer.pad_token_id)
        if not spoken.size:
            return Transcript([], clear=False)
        step_s = len(samples) / SAMPLE_RATE / len(best)
        phrases = []
        for steps in np.split(spoken, np.flatnonzero(np.diff(spoken) * step_s > _PAUSE_S) + 1):
            # Many of these models write only capitals, which a text model would take for shouting.
            if text := self._tokenizer.decode(best[steps[0] : steps[-1] + 1].tolist()).strip().lower():
                phrases.append(Phrase(text, float(steps[0] * step_s), float((steps[-1] + 1) * step_s)))
        return Transcript(phrases, clear=bool(phrases) and float(odds[spoken].mean()) > _CLEAR)


class TorchWhisper:
    shortest_window_s = FULL_WINDOW_S

    def __init__(self, folder: Path, device: str) -> None:
        self._model = _load(transformers.WhisperForConditionalGeneration, folder, device)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self._name = tokenizer.convert_ids_to_tokens
        self._start, self._end, translate, self._no_times = tokenizer.convert_tokens_to_ids(
            ["<|startoftranscript|>", "<|endoftext|>", "<|translate|>", "<|notimestamps|>"]
        )
        self._languages = slice(self._start + 1, translate)
        self._suppressed = list(self._model.generation_config.suppress_tokens or ())

    @torch.inference_mode()
    def encode(self, features: np.ndarray) -> Any:
        return self._model.get_encoder()(torch.from_numpy(features).to(self._model.device, self._model.dtype))

    @torch.inference_mode()
    def language(self, encoded: Any) -> tuple[str, float]:
        odds, best = self._step(encoded, [self._start], None)[0][0, self._languages].softmax(dim=0).max(dim=0)
        return self._name(self._languages.start + int(best)), float(odds)

    @torch.inference_mode()
    def decode(self, encoded: Any, prompt: list[int], max_tokens: int) -> Decoded:
        """Greedy search. The library's own would detect the language again, and hides the odds of no speech."""
        logits, cache = self._step(encoded, prompt, None)
        no_speech = float(logits[0].softmax(dim=0)[self._no_times - 1])
        tokens: list[int] = []
        total = 0.0
        while len(tokens) < max_tokens:
            scores = logits[-1]
            scores[[*self._suppressed, self._no_times]] = -torch.inf
            log_odds, token = scores.log_softmax(dim=0).max(dim=0)
            total += float(log_odds)
            if token == self._end:
                break
            tokens.append(int(token))
            logits, cache = self._step(encoded, tokens[-1:], cache)
        return Decoded(tokens, total / (len(tokens) + 1), no_speech)

    def _step(self, encoded: Any, tokens: list[int], cache: Any) -> tuple[torch.Tensor, Any]:
        ids = torch.tensor([tokens], device=self._model.device)
        output = self._model(encoder_outputs=encoded, decoder_input_ids=ids, cache=cache, use_cache=True)
        return output.logits[0].float(), output.cache
