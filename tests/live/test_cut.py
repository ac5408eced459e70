from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live_inputs import HARMLESS_CLIPS, said, talk
from media_inputs import RATE, noise

from hatesift.encoders.audio.voice import STEP, voice_chances
from hatesift.encoders.pieces import Sound
from hatesift.fusion.live.cut import LONGEST_S, Cutter


def stretches(samples, edges, chances):
    cutter, found = Cutter(0.5), []
    for start, end in pairwise(sorted({0, *edges, len(samples)})):
        cutter.add(Sound(samples[None, start:end], start / RATE))
        if (unscored := cutter.unscored()).size:
            found += cutter.score(chances(unscored))
    return [*found, *cutter.flush()]


def detector():
    states = []

    def chances(samples):
        found, states[:] = voice_chances(samples, states)
        return found

    return chances


@settings(max_examples=30)
@given(st.lists(st.tuples(st.booleans(), st.integers(1, 400)), min_size=1, max_size=8), st.randoms())
def test_every_sample_lands_in_one_short_stretch_wherever_the_chunks_end(runs, chance):
    voiced = np.concatenate([np.full(steps * STEP, on) for on, steps in runs])
    samples = noise(len(voiced) / RATE) * voiced

    def by_level(unscored):
        return unscored.reshape(-1, STEP).any(axis=1).astype(float)

    whole = stretches(samples, [], by_level)
    chunked = stretches(samples, [chance.randrange(len(samples)) for _ in range(20)], by_level)

    assert np.array_equal(np.hstack([each.sound.samples[0] for each in chunked]), samples)
    assert [(each.sound.samples.size, each.runs_on) for each in chunked] == [
        (each.sound.samples.size, each.runs_on) for each in whole
    ]
    assert max(each.sound.end_s - each.sound.start_s for each in whole) < LONGEST_S + 0.1


@pytest.mark.parametrize(("pause_s", "gain"), [(0.8, 1), (0.35, 1), (0.8, 0.01)])
def test_speech_is_cut_in_its_pauses(pause_s, gain):
    clips = HARMLESS_CLIPS[:3]
    samples = gain * talk(*(part for clip in clips for part in (clip, pause_s)))

    found = stretches(samples, range(0, len(samples), 3001), detector())

    ends = np.cumsum([len(said(clip)) / RATE + pause_s for clip in clips])
    assert [each.sound.end_s for each in found[:3]] == pytest.approx(ends - pause_s / 2, abs=pause_s / 2 + 0.05)
    assert [each.runs_on for each in found[:3]] == [False, *[pause_s < 0.5] * 2]
