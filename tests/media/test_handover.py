"""Read in two halves, as on a cluster with GPUs, an item gives what it gives when read at once."""

import pickle
from contextlib import closing

import pytest
from media_inputs import MARKER, cut, recording, saved, slides, spoken, video, written

from hatesift.core.recipe import Recipe
from hatesift.encoders.media import MediaReader
from hatesift.pipelines.cache import CachedMediaReader
from hatesift.pipelines.packing import pack


@pytest.fixture(scope="module")
def recipe(tiny_image):
    return Recipe(speech=None, image={"backbone": tiny_image}, video={"backbone": tiny_image}, audio={})


@pytest.fixture(scope="module")
def whole(recipe):
    with closing(MediaReader(recipe, 1)) as reader:
        yield reader


ITEMS = {
    "picture": lambda: ("image", saved(written())),
    "cut picture": lambda: ("image", cut(saved(written(), "JPEG"))),
    "not a picture": lambda: ("image", b"text"),
    "missing": lambda: ("image", "/missing.png"),
    "sound": lambda: ("audio", recording(spoken())),
    "video": lambda: ("video", video(slides(), spoken())),
}


def packed(part):
    part.signals.sort(key=lambda signal: signal.sense)
    return pack([part])


@pytest.mark.parametrize("kind", [MediaReader, CachedMediaReader])
def test_the_halves_make_the_whole(recipe, whole, kind, monkeypatch, tmp_path):
    monkeypatch.setenv("HATESIFT_STORAGE", str(tmp_path))
    with closing(kind(recipe, 1)) as cores, closing(kind(recipe, 1)) as gpu:
        for name, make in [*ITEMS.items()] * 2:
            modality, item = make()
            decoded = pickle.loads(pickle.dumps(cores.decode(modality, item, 2**20)))
            assert packed(gpu.read(modality, decoded)) == packed(whole.read(modality, item)), name
        # Neither half did the other's work.
        assert "writing" not in gpu._models and gpu._worker._child is None and "tone" not in cores._models
    assert MARKER in whole.read(*ITEMS["video"]()).text


def test_what_is_too_large_to_hand_over_is_left_to_be_streamed(whole):
    assert whole.decode(*ITEMS["sound"](), room=1000) is None
    assert whole.read(*ITEMS["sound"]()).status == "checked"
