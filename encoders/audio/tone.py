"""How a recording sounds: log-mel bands and MFCCs for each window."""

import librosa
import numpy as np

from hatesift.core.reading import WINDOW_S, Part, Signal
from hatesift.core.sections.media import AudioSettings
from hatesift.encoders.pieces import SAMPLE_RATE, Sound

_HOP = SAMPLE_RATE // 50
_FFT = 512
_WINDOW = int(WINDOW_S * SAMPLE_RATE)
_SHORTEST = SAMPLE_RATE // 4


class ToneReader:
    def __init__(self, settings: AudioSettings) -> None:
        self._mfccs = settings.mfccs
        self._filters = librosa.filters.mel(sr=SAMPLE_RATE, n_fft=_FFT, n_mels=settings.mels)
        self.features(np.zeros(_FFT, np.float32))  # librosa compiles on first use.

    def features(self, samples: np.ndarray) -> np.ndarray:
        """Maps mono samples to [steps, mels + mfccs], in about -1 to 1."""
        padded = np.pad(samples, (0, max(0, _FFT - len(samples))))
        power = np.abs(librosa.stft(padded, n_fft=_FFT, hop_length=_HOP)[:, :-1]) ** 2
        # On a fixed scale, not against the window's peak: loudness is part of tone.
        log_mel = librosa.power_to_db(self._filters @ power, amin=1e-8, top_db=None) / 40 + 1
        mfcc = librosa.util.fix_length(librosa.feature.mfcc(S=log_mel, n_mfcc=self._mfccs), size=self._mfccs, axis=0)
        mfcc[0] /= len(log_mel) ** 0.5
        mfcc[1:] /= 2
        return np.ascontiguousarray(np.vstack([log_mel, mfcc]).T, np.float16)


class Tone:
    """Adds one sound track's tone to a part, a window at a time."""

    def __init__(self, reader: ToneReader, part: Part) -> None:
        self._reader, self._part = reader, part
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
        self._part.signals.append(Signal("tone", self._reader.features(loudest), time_s))
        self._windows += 1
