"""The signals' models in torch. Those of pictures and sounds run there, each with its own preprocessing."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from hatesift.core.errors import InputError
from hatesift.core.sections.fusion import SignalModel, SignalModels
from hatesift.encoders import hub, runtime
from hatesift.encoders.pieces import SAMPLE_RATE
from hatesift.encoders.signals import chances, folder_of

_MOST_OBLONG, _LONGEST_SIDE = 3, 1536
# Spectrogram transformers drop what comes after 10.24 s.
_LONGEST, _SHORTEST = 10 * SAMPLE_RATE, SAMPLE_RATE // 2


def _load(kind: Any, folder: Path) -> Any:
    hub.quiet()
    model, found = kind.from_pretrained(folder, dtype="float32", use_safetensors=True, output_loading_info=True)
    # The library would fill them with noise. The mask's embedding is only for training.
    if lacking := sorted(name for name in found["missing_keys"] if not name.endswith("masked_spec_embed")):
        raise InputError(f"extras.signals: {type(model).__name__} needs weights that its files lack: {lacking[0]}.")
    return model


class _Logits(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=ids).logits


def export_word_classifier(source: Path, ids: list[int], path: Path) -> None:
    model = _load(transformers.AutoModelForSequenceClassification, source)
    runtime.export(_Logits(model), {"ids": torch.tensor([ids])}, {"ids": [1]}, "mixed", path)


class PictureSignals:
    def __init__(self, models: SignalModels) -> None:
        self._models = [_picture_model(folder_of(model)) for model in models.models]

    @torch.inference_mode()
    def embed(self, images: Sequence[Image.Image]) -> np.ndarray:
        """Maps RGB pictures to [pictures, all models' labels]. One at a time, since a batch would be padded."""
        return np.array([np.concatenate([scores(image) for scores in self._models]) for image in images])


def _picture_model(folder: Path) -> Any:
    if hub.is_timm(folder):
        return _TimmClassifier(folder)
    detects = "ForObjectDetection" in " ".join(hub.config_in(folder)["architectures"])
    return _Detector(folder) if detects else _PictureClassifier(folder)


def _squeezed(image: Image.Image, most_oblong: int) -> Image.Image:
    """Preprocessing would crop a long picture's ends off, or enlarge a thin one without limit."""
    longest = min(max(image.size), _LONGEST_SIDE)
    shortest = math.ceil(longest / most_oblong)
    width, height = (max(shortest, side * longest // max(image.size)) for side in image.size)
    return image.resize((width, height), Image.Resampling.BILINEAR)


class _PictureClassifier:
    def __init__(self, folder: Path) -> None:
        self._model = _load(transformers.AutoModelForImageClassification, folder).to(runtime.device())
        self._processor = transformers.AutoImageProcessor.from_pretrained(folder)

    def __call__(self, image: Image.Image) -> np.ndarray:
        logits = self._model(**self._processor(_squeezed(image, 1), return_tensors="pt").to(runtime.device())).logits
        return chances(logits[0].cpu().numpy(), self._model.config.problem_type)


class _TimmClassifier:
    def __init__(self, folder: Path) -> None:
        self._model = hub.load_timm(folder).to(runtime.device())

        from timm.data import create_transform, resolve_model_data_config

        self._transform = create_transform(**resolve_model_data_config(self._model))

    def __call__(self, image: Image.Image) -> np.ndarray:
        return chances(
            self._model(self._transform(_squeezed(image, 1))[None].to(runtime.device()))[0].cpu().numpy(), None
        )


class _Detector:
    def __init__(self, folder: Path) -> None:
        self._model = _load(transformers.AutoModelForObjectDetection, folder).to(runtime.device())
        self._processor = transformers.AutoImageProcessor.from_pretrained(folder)

    def __call__(self, image: Image.Image) -> np.ndarray:
        """For each label, the score of the likeliest object that has it."""
        output = self._model(
            **self._processor(_squeezed(image, _MOST_OBLONG), return_tensors="pt").to(runtime.device())
        )
        [objects] = self._processor.post_process_object_detection(output, threshold=0)
        best = np.zeros(self._model.config.num_labels, np.float32)
        np.maximum.at(best, objects["labels"].cpu().numpy(), objects["scores"].cpu().numpy())
        return best


class SoundSignals:
    def __init__(self, models: SignalModels) -> None:
        self._models = [_SoundClassifier(model) for model in models.models]

    @torch.inference_mode()
    def features(self, samples: np.ndarray) -> np.ndarray:
        """Maps mono samples to [steps, all models' labels], with a step for each stretch of up to 10 s."""
        padded = np.pad(samples, (0, max(0, _SHORTEST - len(samples))))
        steps = np.array_split(padded, math.ceil(len(padded) / _LONGEST))
        return np.array([np.concatenate([scores(step) for scores in self._models]) for step in steps], np.float16)


class _SoundClassifier:
    def __init__(self, model: SignalModel) -> None:
        folder = folder_of(model)
        self._model = _load(transformers.AutoModelForAudioClassification, folder).to(runtime.device())
        self._extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        if (rate := self._extractor.sampling_rate) != SAMPLE_RATE:
            import librosa

            samples = librosa.resample(samples, orig_sr=SAMPLE_RATE, target_sr=rate)
        logits = self._model(
            **self._extractor(samples, sampling_rate=rate, return_tensors="pt").to(runtime.device())
        ).logits
        return chances(logits[0].cpu().numpy(), self._model.config.problem_type)
