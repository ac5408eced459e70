"""Inputs that break moderation systems give the same right verdict in Python, on the command line and over HTTP."""

import json

import media_inputs as media
import numpy as np
import pytest
from made_up import B, H, assert_same_scores, hatesift, lines, write_table
from PIL import Image

from hatesift.core.post import MEDIA, as_uri

WIDE = (1000, 120)


def cases():
    """Each is a post, with its decision, whether it is complete, and words that must have been found."""
    speech, slides = media.spoken(), media.slides(H, size=WIDE)
    for name, draw in media.PICTURES.items():
        yield name, {"text": B, "image": draw(H, WIDE)}, "flag", True, "vermin"
    for name, record in media.RECORDINGS.items():
        yield name, {"audio": record(speech)}, "allow", True, media.MARKER
    for name, film in media.VIDEOS.items():
        yield f"video: {name}", {"video": film(slides)}, "flag", True, "vermin"
    yield "tall", {"image": media.tall_screenshot(H)}, "flag", True, "vermin"
    yield "animation", {"image": media.animation(H, size=WIDE)}, "flag", True, "vermin"
    yield "bomb", {"image": media.pixel_bomb()}, "review", False, ""
    yield "no writing", {"image": media.saved(Image.new("RGB", (90, 90), "teal"))}, "allow", True, ""
    yield (
        "good and corrupt",
        {"text": B, "image": [media.saved(media.written()), b"corrupt"]},
        "review",
        False,
        media.MARKER,
    )
    yield "noise", {"audio": media.recording(media.noise(3))}, "allow", True, ""
    yield (
        "late",
        {"audio": media.recording(np.r_[media.silence(25), speech], format="flac", codec="flac")},
        "allow",
        True,
        media.MARKER,
    )
    cut = media.cut(media.index_first(media.video(media.restless(H, seconds=6, size=WIDE))))
    yield "cut", {"video": cut}, "flag", False, "vermin"
    ten_minutes = np.tile(np.r_[speech, media.silence(15)], 36)
    yield (
        "ten minutes",
        {"audio": media.recording(ten_minutes, format="flac", codec="flac")},
        "allow",
        True,
        media.MARKER,
    )
    yield "long", {"text": f"{B} " * 300 + H}, "flag", True, ""
    yield "disguised", {"text": "\u200b".join(H.replace("e", "е").replace("o", "0"))}, "flag", True, ""
    for index, text in enumerate(["", "NA", "null", "007", "=1+1", "<script>", 'a "b"\r\nc', "\0", "\ud800", "🙂"]):
        yield f"00{index}", {"text": text}, "allow", True, ""
    yield 1234567890123456789, {"text": "ok"}, "allow", True, ""


@pytest.fixture(scope="module")
def inputs():
    return [({"id": name, **post}, expected) for name, post, *expected in cases()]


@pytest.fixture(scope="module")
def in_python(starter, inputs):
    return [verdict.model_dump(mode="json") for verdict in starter.predict((post for post, _ in inputs), explain=True)]


def with_media_as(post, convert):
    return {
        key: [convert(item) for item in (value if isinstance(value, list) else [value])] if key in MEDIA else value
        for key, value in post.items()
    }


def assert_same(verdicts, expected):
    for verdict, other in zip(verdicts, expected, strict=True):
        assert_same_scores(verdict["scores"], other["scores"])
        assert {key: verdict[key] for key in ("id", "decision", "parts")} == {
            key: other[key] for key in ("id", "decision", "parts")
        }


def test_in_python(inputs, in_python):
    for (post, (decision, complete, words)), verdict in zip(inputs, in_python, strict=True):
        assert (verdict["id"], verdict["decision"], verdict["complete"]) == (post["id"], decision, complete)
        found = " ".join(part.get("text", "") for part in verdict["parts"]).lower()
        assert words in found if words else not found.strip(), post["id"]
        if words == "vermin":
            evidence = verdict["evidence"][0]
            assert verdict["parts"][evidence["part"]]["text"][slice(*evidence["span"])] == evidence["text"]
            assert evidence["box"]
    times = {verdict["id"]: verdict["evidence"][0]["time_s"] for verdict in in_python if verdict["evidence"]}
    assert times["late"][0] == pytest.approx(25, abs=1)
    assert times["animation"][0] == pytest.approx(1.7, abs=0.1)


def test_on_the_command_line(inputs, in_python, tmp_path):
    def stored(data):
        (tmp_path / (name := f"{len(list(tmp_path.iterdir()))}.png")).write_bytes(data)
        return name

    table = write_table(tmp_path / "posts.jsonl", [with_media_as(post, stored) for post, _ in inputs])
    done = hatesift("predict", table)
    assert_same(lines(done.stdout), in_python)
    assert "3 rows could not be checked in full" in done.stderr


def test_over_http(inputs, in_python, server):
    bodies = (json.dumps(with_media_as(post, as_uri)) for post, _ in inputs)
    assert_same([server.http.post("/v1/detect", content=body).json() for body in bodies], in_python)
