"""Cuts a sound track at its pauses. Every sample lands in exactly one stretch, wherever the chunks ended."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hatesift.encoders.audio.voice import STEP
from hatesift.encoders.pieces import SAMPLE_RATE, Sound

_STEP_S = STEP / SAMPLE_RATE
_STARTS, _GOES_ON = 0.5, 0.35
LONGEST_S = 10.0
# Between these lengths of an utterance, the pause that ends it shrinks to a quarter.
_PATIENT_S, _HURRIED_S = 1.5, 3.5
# The detector holds on through a short pause, so power this far below the recent peak counts as quiet too.
_FAINT, _FADE = 1e-3, 0.98
_LEAD = round(0.4 / _STEP_S)
_SEARCHED = round(2 / _STEP_S)


@dataclass(slots=True)
class Stretch:
    sound: Sound
    # Its voice began with less than a full pause after the one before: they may be one utterance.
    runs_on: bool


class Cutter:
    """Give it sound by `add`, and then the chance of a voice in `unscored` by `score`."""

    def __init__(self, pause_s: float) -> None:
        self._pause = pause_s / _STEP_S
        self.held: Sound | None = None
        self._steps = 0  # Of the held sound, those that have been scored.
        self._voice_at: int | None = None
        self._quiet, self._peak = 10**9, 0.0
        self._runs_on = False

    def add(self, sound: Sound) -> None:
        self.held = self.held.joined(sound) if self.held else sound

    def unscored(self) -> np.ndarray:
        if self.held is None:
            return np.zeros((1, 0), np.float32)
        return self.held.samples[:, self._steps * STEP : self.held.samples.shape[1] // STEP * STEP]

    def score(self, chances: np.ndarray) -> Iterator[Stretch]:
        for chance, power in zip(chances.tolist(), _powers(self.unscored()).tolist(), strict=True):
            self._steps += 1
            self._peak = max(self._peak * _FADE, power)
            if chance >= (_STARTS if self._quiet else _GOES_ON) and power > _FAINT * self._peak:
                yield from self._voice()
            else:
                self._quiet += 1
            full = self._steps * _STEP_S >= LONGEST_S
            if self._voice_at is None:
                if full:
                    yield self._cut(self._steps - _LEAD)
            elif self._quiet >= self._pause_needed(self._voice_at):
                # The next word may have begun before the detector knows it.
                yield self._cut(self._steps - self._quiet // 3)
            elif full:
                yield self._cut(self._quietest())
                self._voice_at, self._runs_on = 0, True

    def flush(self) -> Iterator[Stretch]:
        held, runs_on = self.held, self._runs_on
        self.held, self._steps, self._voice_at, self._runs_on = None, 0, None, False
        if held and held.samples.size:
            yield Stretch(held, runs_on)

    def _voice(self) -> Iterator[Stretch]:
        if self._voice_at is None:
            if self._steps > 5 * _LEAD:
                yield self._cut(self._steps - _LEAD)
            self._voice_at, self._runs_on = self._steps, self._quiet < self._pause
        self._quiet = 0

    def _pause_needed(self, voice_at: int) -> float:
        share = np.interp((self._steps - voice_at) * _STEP_S, (_PATIENT_S, _HURRIED_S), (1, 0.25))
        return self._pause * float(share)

    def _quietest(self) -> int:
        assert self.held
        first = self._steps - _SEARCHED
        recent = _powers(self.held.samples[:, first * STEP : self._steps * STEP])
        return first + 1 + int(np.convolve(recent, np.ones(3), "valid").argmin())

    def _cut(self, step: int) -> Stretch:
        assert self.held
        stretch = Stretch(Sound(self.held.samples[:, : step * STEP], self.held.start_s), self._runs_on)
        self.held, self._steps = self.held.after(step * STEP), self._steps - step
        self._voice_at, self._runs_on = None, False
        return stretch


def _powers(samples: np.ndarray) -> np.ndarray:
    return np.square(samples).sum(axis=0).reshape(-1, STEP).sum(axis=1)
