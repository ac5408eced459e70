from dataclasses import replace

import numpy as np
import pytest
from media_inputs import (
    MARKER,
    VIDEOS,
    animation,
    cut,
    index_first,
    on_its_side,
    recording,
    restless,
    saved,
    silence,
    slides,
    spoken,
    video,
    with_cover_art,
    written,
)
from PIL import Image, ImageDraw, ImageFont

from hatesift.core.limits import Limits
from hatesift.encoders.container import Contents, Track
from hatesift.encoders.image.ocr import Ocr
from hatesift.encoders.pieces import Request
from hatesift.encoders.video import frames


class MeanColour:
    """Stands in for the image backbone."""

    def __init__(self, settings, threads):
        pass

    def embed(self, images):
        return np.array([np.asarray(image).mean(axis=(0, 1)) for image in images])


@pytest.fixture
def seeing(reader_with, monkeypatch):
    monkeypatch.setattr("hatesift.encoders.image.pixels.PixelEncoder", MeanColour)
    return reader_with(image={}, video={"every_s": 5})


def screens(part):
    return [(passage.text, passage.lines[0].time_s) for passage in part.passages if passage.source == "writing"]


@pytest.mark.parametrize("kind", VIDEOS)
def test_every_kind_of_video_gives_the_words_with_their_place_and_time(reader, kind):
    part = reader.read("video", VIDEOS[kind](slides()))

    assert (part.status, part.channels, screens(part)) == ("checked", ["writing"], [(MARKER, (1, 2))])
    assert part.passages[0].lines[0].box == pytest.approx((114, 60, 367, 108), abs=8)


def test_decord_samples_an_ordinary_clip_as_pyav_streams_it():
    pytest.importorskip("decord")
    clip = video(on_its_side(restless(seconds=16, size=(160, 64)), 90), rotation=90)
    contents = Contents("mov", 0, video=[Track(0, packets=160, end_s=16)])
    request = Request(Limits(), 1, True, None, False, False)
    sampled = frames.video_frames(clip, contents, contents.video[0], request)
    streamed = filter(None, frames.video_frames(clip, replace(contents, damaged=True), contents.video[0], request))

    assert isinstance(sampled, list)
    for one, other in zip(sampled, streamed, strict=True):
        assert one.start_s == pytest.approx(other.start_s, abs=1e-3)
        assert np.abs(one.picture.rgb.astype(int) - other.picture.rgb).mean() < 3


def test_turned_frames_are_the_right_way_up(reader):
    shown = [(0, written(at=(160, 40))), (1, written(at=(160, 40)))]
    for kind in ("turned 90", "turned 270", "av1 turned 90"):
        left, top, _, _ = reader.read("video", VIDEOS[kind](shown)).passages[0].lines[0].box
        assert (left, top) == pytest.approx((34, 20), abs=8)


@pytest.mark.parametrize(("make", "seconds"), [(slides, 120), (restless, 20)])
def test_writing_shown_for_one_second_of_a_long_video_is_found(reader, make, seconds):
    part = reader.read("video", video(make(seconds=seconds, shown=(17.3, 18.3))))
    ((text, (start, _)),) = screens(part)
    assert (part.status, text, 17.3 <= start < 18.3) == ("checked", MARKER, True)


def test_one_frame_of_a_short_clip_is_enough(reader):
    assert screens(reader.read("video", video(slides(shown=(1.6, 1.7))))) == [(MARKER, (1.6, 1.7))]


def test_a_change_of_one_word_makes_a_new_screen_and_nothing_else_is_read_twice(reader, monkeypatch):
    lines, recognise = [], Ocr.recognise
    monkeypatch.setattr(Ocr, "recognise", lambda self, crop: lines.append(crop) or recognise(self, crop))
    first, second = written("it is not red", at=(240, 40)), written("it is now red", at=(240, 40))
    for image in (first, second):
        image.paste(written(size=(480, 60)), (0, 90))
    part = reader.read("video", video([(step / 10, first if step < 20 else second) for step in range(40)]))

    assert screens(part) == [(f"it is not red {MARKER}", (0, 2)), (f"it is now red {MARKER}", (2, 4))]
    assert len(lines) == 3


def test_a_caption_over_a_moving_scene_is_read_again_only_when_it_changes(reader, monkeypatch):
    lines, recognise = [], Ocr.recognise
    monkeypatch.setattr(Ocr, "recognise", lambda self, crop: lines.append(crop) or recognise(self, crop))
    captions = ["we say it is not red", "we say it is now red", "we say it is now red today"]
    scene = Image.fromarray(np.random.default_rng(0).integers(0, 160, (6, 20, 3), np.uint8)).resize((2000, 720))
    shown = [(step / 10, scene.crop((8 * step, 0, 8 * step + 1280, 720))) for step in range(90)]
    for time_s, image in shown:
        style = {"font": ImageFont.load_default(32), "stroke_width": 2, "stroke_fill": "black"}
        ImageDraw.Draw(image).text((300, 620), captions[int(time_s // 3)], "white", **style)

    assert [text for text, _ in screens(reader.read("video", video(shown)))] == captions
    assert len(lines) <= 5


def test_writing_and_speech_come_from_one_file(reader):
    part = reader.read("video", video(slides("green field", 5), np.concatenate([silence(2.5), spoken()])))
    writing, speech = part.passages

    assert (part.status, part.channels, writing.text) == ("checked", ["writing", "speech"], "green field")
    assert MARKER in speech.text
    assert speech.lines[0].time_s[0] == pytest.approx(2.5, abs=0.6)


@pytest.mark.parametrize("write", [lambda f: index_first(video(f)), VIDEOS["fragmented mp4"], VIDEOS["matroska"]])
def test_what_remains_of_a_cut_video_is_read(reader, write):
    part = reader.read("video", cut(write(restless(seconds=6))))
    assert (part.status, part.text) == ("partial", MARKER)


def test_a_cut_mp4_whose_index_came_last_fails_with_the_cause(reader):
    part = reader.read("video", cut(video(restless())))
    assert (part.status, "index is lost" in part.note) == ("failed", True)


@pytest.mark.parametrize(
    ("modality", "make", "channels"),
    [
        ("video", lambda: saved(written()), ["writing"]),
        ("video", lambda: recording(spoken()), ["speech"]),
        ("video", lambda: with_cover_art(silence(1), saved(written())), ["writing", "speech"]),
        ("image", lambda: video(slides(""), spoken()), ["writing", "speech"]),
        ("audio", lambda: video(slides(), silence(1)), ["speech", "writing"]),
    ],
)
def test_words_are_found_whichever_field_the_file_came_in(reader, modality, make, channels):
    part = reader.read(modality, make())
    assert (part.status, part.channels, MARKER in part.text) == ("checked", channels, True)


@pytest.mark.parametrize("format", ["mp4", "matroska"])
def test_frames_come_by_the_clock_and_at_cuts_in_windows(seeing, format):
    def shade(time_s):
        return written("", (64, 64), paper=(200,) * 3 if 16 <= time_s < 17 else (0,) * 3)

    part = seeing.read("video", video([(t / 10, shade(t / 10)) for t in range(320)], format=format), ["frames"])

    assert (part.channels, part.passages) == (["frames"], [])
    assert [signal.time_s for signal in part.signals] == [(0, 15), (15, 30), (30, 32)]
    assert [(signal.values[:, 0] > 100).tolist() for signal in part.signals] == [
        [False] * 3,
        [False, True, False, False, False],
        [False],
    ]


def test_a_frame_held_for_long_fills_every_window(seeing):
    part = seeing.read("video", video([(0, written()), (40, written("")), (40.1, written(""))]), ["frames"])
    assert [signal.time_s[0] for signal in part.signals] == [0, 15, 30]


def test_pixels_are_one_vector_for_a_still_and_one_for_each_change_in_an_animation(seeing):
    (still,) = seeing.read("image", saved(written("", paper="red")), ["pixels"]).signals
    moving = seeing.read("image", animation(), ["pixels"]).signals
    (as_video,) = seeing.read("video", saved(written("", paper="red")), ["frames"]).signals

    assert (still.sense, still.time_s, still.values.tolist()) == ("pixels", None, [[255, 0, 0]])
    assert (as_video.sense, as_video.values.dtype, as_video.values.shape) == ("frames", np.float16, (1, 3))
    assert min(moving, key=lambda signal: signal.values.sum()).time_s[0] == 1.7
