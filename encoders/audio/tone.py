"""How a recording sounds, a window at a time."""

from collections.abc import Callable
from typing import Literal, Protocol

import librosa
import numpy as np

from hatesift.core.reading import WINDOW_S, Part, Signal
from hatesift.core.sections.media import AudioFeature, AudioSettings
from hatesift.encoders.pieces import SAMPLE_RATE, Sound

_HOP = SAMPLE_RATE // 50
_FFT = 512
_WINDOW = int(WINDOW_S * SAMPLE_RATE)
_SHORTEST = SAMPLE_RATE // 4


class Listener(Protocol):
    def features(self, samples: np.ndarray) -> np.ndarray:
        """Maps one window's mono samples to [steps, features], in float16."""


class ToneReader:
    """Features of the spectrum and the waveform, every 20 ms."""

    def __init__(self, settings: AudioSettings) -> None:
        self._names, self._mfccs = settings.features, settings.mfccs
        self._filters = librosa.filters.mel(sr=SAMPLE_RATE, n_fft=_FFT, n_mels=settings.mels)
        # Speech is in no tuning, and estimating one is most of what librosa's chroma costs.
        self._pitches = librosa.filters.chroma(sr=SAMPLE_RATE, n_fft=_FFT, tuning=0)
        self.features(np.zeros(_FFT, np.float32))  # librosa compiles on first use.

    def features(self, samples: np.ndarray) -> np.ndarray:
        """Maps mono samples to [steps, features], in the recipe's order, and in about -1 to 1."""
        padded = np.pad(samples, (0, max(0, _FFT - len(samples))))
        spectrum = np.abs(librosa.stft(padded, n_fft=_FFT, hop_length=_HOP)[:, :-1])
        power = spectrum**2
        log_mel = _loudness(self._filters @ power)
        crossings = librosa.feature.zero_crossing_rate
        makers: dict[AudioFeature, Callable[[], np.ndarray]] = {
            "mel": lambda: log_mel,
            "mfcc": lambda: self._mfcc(log_mel),
            "chroma": lambda: librosa.util.normalize(self._pitches @ power, axis=0),
            "energy": lambda: _loudness(librosa.feature.rms(S=spectrum, frame_length=_FFT) ** 2),
            "zero_crossings": lambda: crossings(padded, frame_length=_FFT, hop_length=_HOP)[:, :-1],
            "contrast": lambda: _contrast(spectrum),
        }
        return np.ascontiguousarray(np.vstack([makers[name]() for name in self._names]).T, np.float16)

    def _mfcc(self, log_mel: np.ndarray) -> np.ndarray:
        mfcc = librosa.util.fix_length(librosa.feature.mfcc(S=log_mel, n_mfcc=self._mfccs), size=self._mfccs, axis=0)
        mfcc[0] /= len(log_mel) ** 0.5
        mfcc[1:] /= 2
        return mfcc


def _loudness(power: np.ndarray) -> np.ndarray:
    # On a fixed scale, not against the window's peak: loudness is part of tone.
    return librosa.power_to_db(power, amin=1e-8, top_db=None) / 40 + 1


def _contrast(spectrum: np.ndarray) -> np.ndarray:
    """How far the peaks stand above the valleys, in each of seven octaves."""
    return librosa.feature.spectral_contrast(S=spectrum, sr=SAMPLE_RATE, n_fft=_FFT) / 40


class Tone:
    """Adds what a listener makes of one sound track to a part, a window at a time."""

    def __init__(self, reader: Listener, part: Part, sense: Literal["tone", "heard"] = "tone") -> None:
        self._reader, self._part, self._sense = reader, part, sense
        self._held: Sound | None = None
        self._windows = 0

    def add(self, sound: Sound) -> None:
        if self._held and not self._held.leads_to(sound):
            self.finish(self._held.end_s)
        held = self._held = self._held.joined(sound) if self._held else sound
        while held.samples.shape[1] >= _WINDOW:
            self._emit(Sound(held.samples[:, :_WINDOW], held.start_s))
            held = self._held = held.after(_WINDOW)

    def finish(self, end_s: float) -> None:
        # An encoder's padding after the last whole window is not a window.
        if self._held and self._held.samples.shape[1] >= (_SHORTEST if self._windows else 1):
            self._emit(self._held)
        self._held = None

    def _emit(self, window: Sound) -> None:
        loudest = window.samples[np.square(window.samples).sum(axis=1).argmax()]
        time_s = round(window.start_s, 2), round(window.end_s, 2)
        self._part.signals.append(Signal(self._sense, self._reader.features(loudest), time_s))
        self._windows += 1
