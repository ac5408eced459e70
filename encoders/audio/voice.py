"""How likely a voice is at each moment of a sound that is still arriving."""

from dataclasses import dataclass

import numpy as np

# The voice detector gives one answer for so many samples.
STEP = 512
_CONTEXT = 64
# The loudest level so far halves in about 20 s.
_FADE = 0.999


@dataclass(slots=True)
class VoiceState:
    """What the detector remembers of one channel. The caller keeps it, so any process can take the next samples."""

    hidden: np.ndarray
    cell: np.ndarray
    context: np.ndarray
    peak: float

    @classmethod
    def fresh(cls) -> VoiceState:
        hidden, cell = np.zeros((2, 1, 1, 128), np.float32)
        return cls(hidden, cell, np.zeros(_CONTEXT, np.float32), 0.0)


def voice_chances(samples: np.ndarray, states: list[VoiceState]) -> tuple[np.ndarray, list[VoiceState]]:
    """Maps [channels, steps * STEP] to the chance, at each step, of a voice on any channel."""
    if len(states) != len(samples):
        states = [VoiceState.fresh() for _ in samples]
    found = [_one_channel(*pair) for pair in zip(samples, states, strict=True)]
    return np.max([chances for chances, _ in found], axis=0), [state for _, state in found]


def _one_channel(samples: np.ndarray, state: VoiceState) -> tuple[np.ndarray, VoiceState]:
    from faster_whisper.vad import get_vad_model

    steps, peak, gains = samples.reshape(-1, STEP), state.peak, []
    for loudest in np.abs(steps).max(axis=1).tolist():
        peak = max(peak * _FADE, loudest, 1e-9)
        gains.append(min(100, max(1, 0.5 / peak)))
    steps = steps * np.array(gains, np.float32)[:, None]
    contexts = np.vstack([state.context, steps[:, -_CONTEXT:]])
    # The library's own call forgets everything between two chunks.
    inputs = {"input": np.hstack([contexts[:-1], steps]), "h": state.hidden, "c": state.cell}
    chances, hidden, cell = get_vad_model().session.run(None, inputs)
    return chances.ravel(), VoiceState(hidden, cell, contexts[-1], peak)
