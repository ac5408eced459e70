"""The spectrogram that Whisper hears."""

import numpy as np
from faster_whisper.feature_extractor import FeatureExtractor


class Mels:
    def __init__(self, bands: int) -> None:
        self._extract = FeatureExtractor(feature_size=bands)
        # In float32 the last bit depends on how many threads multiply, and int8 layers make other words of that.
        self._extract.mel_filters = self._extract.mel_filters.astype(np.float64)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """Maps mono samples to [1, bands, frames]."""
        return np.ascontiguousarray(self._extract(samples, padding=0)[None], np.float32)
