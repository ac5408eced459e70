import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hatesift.core.reading import Line, Part, Passage, Signal, TextWindow
from hatesift.core.recipe import Recipe
from hatesift.core.tasks import Task, Tasks
from hatesift.fusion.network import FusionNetwork
from hatesift.fusion.windows import Words, stack, vectors_of, windows_of, worst

WIDTHS = {"words": 4, "pixels": 5, "tone": 6, "frames": 5}
random = np.random.default_rng(0)


def passage(source, count, every_s=None):
    lines = [Line((at, at + 1), time_s=(at * every_s, at * every_s + 1)) for at in range(count)] if every_s else []
    return Passage(
        source, "x" * count, lines, [TextWindow((at, at + 1), vector=random.normal(size=4)) for at in range(count)]
    )


def signal(sense, steps, start_s=None):
    return Signal(
        sense, random.normal(size=(steps, WIDTHS[sense])), None if start_s is None else (start_s, start_s + 15)
    )


def reading(captions, images, minutes):
    starts = range(0, 60 * minutes, 15)
    signals = [signal(sense, steps, start) for start in starts for sense, steps in (("tone", 9), ("frames", 3))]
    return [
        Part("text", passages=[passage("caption", captions)]),
        *(Part("image", passages=[passage("writing", 1)], signals=[signal("pixels", 1)]) for _ in range(images)),
        Part("video", passages=[passage("speech", 3 * minutes, every_s=20)], signals=signals),
    ]


@given(st.integers(0, 9), st.integers(0, 3), st.integers(0, 3))
def test_every_item_is_judged_and_windows_never_outnumber_items(captions, images, minutes):
    parts = reading(captions, images, minutes)
    items = {id(each) for part in parts for each in [*part.signals, *(w for p in part.passages for w in p.windows)]}
    windows = windows_of(parts, together=True)
    assert {id(item.window if isinstance(item, Words) else item.signal) for each in windows for item in each} == items
    assert len(windows) <= len(items)


def test_speech_sits_beside_the_tone_of_its_own_time():
    for window in windows_of(reading(0, 0, 2), together=True):
        [(start_s, end_s)] = {item.signal.time_s for item in window if not isinstance(item, Words)}
        assert all(start_s <= item.window.span[0] * 20 < end_s for item in window if isinstance(item, Words))


@pytest.mark.parametrize(
    ("kind", "tone", "frames"),
    [
        ("attention", "cnn", "conv"),
        ("gated", "gru", "bilstm"),
        ("concat", "mean", "tcn"),
        ("bilinear", "gru", "conv"),
        ("late", "cnn", "bilstm"),
        ("majority", "mean", "tcn"),
    ],
)
def test_padding_does_not_reach_a_windows_logits(kind, tone, frames):
    torch.manual_seed(0)
    recipe = Recipe(fusion={"kind": kind, "dim": 8}, image={}, audio={"top": tone}, video={"top": frames})
    network = FusionNetwork(recipe, WIDTHS, 3).eval()
    for weight in network.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    short = [Part("video", signals=[signal("tone", 4, 0), signal("frames", 1, 0)])]
    windows = [windows_of(parts, True)[0] for parts in (reading(1, 0, 0), reading(0, 1, 0), short, reading(1, 1, 1))]

    def logits(batch):
        inputs, texts = stack(batch, WIDTHS)
        inputs["words"] = vectors_of(texts, 4)[inputs["words"]]
        return network(**{name: torch.from_numpy(array) for name, array in inputs.items()})[0]

    torch.testing.assert_close(logits(windows), torch.cat([logits([window]) for window in windows]))


def test_modality_dropout_hides_some_streams_but_never_all():
    torch.manual_seed(0)
    network = FusionNetwork(Recipe(fusion={"modality_dropout": 0.5}, image={}), {"words": 4, "pixels": 5}, 1)
    kept = torch.cat(network._drop_streams([torch.ones(200, 1, dtype=torch.bool)] * 2), 1).sum(1)
    assert set(kept.tolist()) == {1, 2}


def test_a_post_takes_its_worst_window_and_classes_come_from_one():
    classes = Task(kind="multiclass", labels=["hate", "none"], harmless=["none"])
    tasks = Tasks({"label": classes, "threat": Task(kind="binary")})
    logits = np.array([[0, 0, 0], [3, 5, 2], [1, 0, -2]], float)
    assert worst(tasks, logits, [1, 2]).tolist() == [[0, 0, 0], [2, 2, 1]]
