"""CTC speech models, which run in torch. A GPU runs them in half precision."""

from pathlib import Path

import numpy as np
import torch
import transformers

from hatesift.encoders import hub
from hatesift.encoders.audio.transcriber import Phrase, Transcript
from hatesift.encoders.pieces import SAMPLE_RATE

_PAUSE_S = 0.5
_CLEAR = 0.85


class Ctc:
    def __init__(self, folder: Path, device: str) -> None:
        hub.quiet()
        dtype = torch.float32 if device == "cpu" else torch.float16
        self._model = transformers.AutoModelForCTC.from_pretrained(folder, dtype=dtype, use_safetensors=True).to(device)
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
