import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import media_inputs
import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from media_inputs import MARKER, PICTURES, RECORDINGS, VIDEOS, animation, recording, saved, slides, tone, video, written

from hatesift.core.errors import HatesiftError, InputError
from hatesift.core.recipe import Recipe
from hatesift.encoders import media

VALID = {
    **{kind: ("image", lambda kind=kind: PICTURES[kind](MARKER)) for kind in ("plain", "cmyk", "webp", "avif", "heic")},
    **{kind: ("audio", lambda kind=kind: RECORDINGS[kind](tone(1))) for kind in ("wav", "mp3", "opus", "m4a", "flac")},
    **{kind: ("video", lambda kind=kind: VIDEOS[kind](slides())) for kind in ("h264", "av1", "matroska", "mpeg-ts")},
    "gif": ("image", lambda: animation(frames=3, only_on=1)),
}


@cache
def valid(kind):
    modality, make = VALID[kind]
    return modality, make()


@st.composite
def damaged(draw):
    modality, data = valid(draw(st.sampled_from(sorted(VALID))))
    data = bytearray(data)
    for _ in range(draw(st.integers(1, 4))):
        # Headers and indexes, at either end, are where damage does most.
        at = draw(st.integers(0, 64) | st.integers(-600, -1) | st.integers(0, len(data)))
        data[at : at + draw(st.sampled_from([0, 1, 4, 200, len(data)]))] = draw(st.binary(max_size=4))
    return modality, bytes(data)


@pytest.fixture(scope="module")
def impatient():
    reader = media.MediaReader(Recipe(limits={"stall_s": 5}), threads=2)
    yield reader
    reader.close()


@settings(max_examples=150, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(damaged())
def test_damaged_media_gives_a_part_that_says_what_happened(impatient, item):
    part = impatient.read(*item)

    assert (part.status == "checked") == (part.note is None)
    assert part.status == "failed" or part.channels
    assert "A model failed" not in (part.note or "")
    assert all(passage.text[slice(*line.span)] for passage in part.passages for line in passage.lines)


@pytest.mark.parametrize(("data", "cause"), [(b"", "empty"), (f"<html>{MARKER}</html>".encode(), "format")])
@pytest.mark.parametrize("modality", ["image", "audio", "video"])
def test_what_is_not_media_fails_without_being_quoted(reader, modality, data, cause):
    part = reader.read(modality, data)
    assert (part.status, cause in part.note, MARKER in part.note) == ("failed", True, False)


@pytest.mark.parametrize(("decoder", "cause"), [("hanging_decoder", "stall_s"), ("crashing_decoder", "crashed")])
def test_a_decoder_that_hangs_or_crashes_costs_one_part(reader_with, monkeypatch, decoder, cause):
    reader = reader_with(limits={"stall_s": 3})
    with monkeypatch.context() as patch:
        patch.setattr(media, "decode_in_child", getattr(media_inputs, decoder))
        part = reader.read("image", saved(written()))

    assert (part.status, cause in part.note) == ("failed", True)
    assert reader.read("image", saved(written())).text == MARKER


def test_a_playlist_opens_no_other_file_or_address(reader, tmp_path, server):
    clip = VIDEOS["mpeg-ts"](slides())
    (tmp_path / "clip.ts").write_bytes(clip)
    server.answers = {"/clip.ts": [clip]}
    hls = "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{}\n#EXT-X-ENDLIST\n"
    playlists = {
        "remote.m3u8": hls.format(f"{server.url}/clip.ts"),
        "local.m3u8": hls.format(tmp_path / "clip.ts"),
        "list.ffconcat": "ffconcat version 1.0\nfile clip.ts\n",
    }
    for name, text in playlists.items():
        (tmp_path / name).write_text(text)
        part = reader.read("video", media.LargeFile(tmp_path / name))
        assert (part.status, part.text) == ("failed", "")
    assert server.asked == []


@pytest.mark.parametrize(
    ("limit", "value", "make"),
    [
        ("max_pixels", 50_000, lambda: saved(written())),
        ("max_pixels", 50_000, lambda: video(slides())),
        ("max_duration_s", 2, lambda: recording(tone(3))),
        ("max_duration_s", 2, lambda: VIDEOS["webm written as a stream"](slides())),
        ("max_frames", 20, lambda: video(slides())),
        ("max_frames", 2, lambda: animation(frames=3)),
        ("max_tracks", 1, lambda: video(slides(), tone(1))),
    ],
)
def test_each_limit_is_refused_by_name(reader_with, limit, value, make):
    part = reader_with(limits={limit: value}).read("video", make())
    assert (part.status, f"limits.{limit}" in part.note) == ("failed", True)


def test_a_model_that_cannot_be_loaded_is_not_put_down_to_the_item(reader_with, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    reader = reader_with(speech={"backbone": str(tmp_path)})
    for use in (lambda: reader.warm("audio"), lambda: reader.read("audio", recording(tone(1)))):
        with pytest.raises(HatesiftError, match="neither a Whisper") as raised:
            use()
        assert not isinstance(raised.value, InputError)


def test_threads_each_get_their_own_answer(reader):
    texts = [f"tractor number {number}" for number in range(6)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda text: reader.read("image", saved(written(text))).text, texts)) == texts


def run_script(tmp_path, body):
    """Runs a user's script, which has no guard around its main code."""
    (tmp_path / "script.py").write_text(
        f"import os, sys\nsys.path.append({str(Path(media_inputs.__file__).parent)!r})\n"
        "from hatesift.core.recipe import Recipe\nfrom hatesift.encoders import media\n"
        f"reader = media.MediaReader(Recipe(), 1)\n{body}"
    )
    return subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=120).stdout


def test_nothing_heavy_is_imported_until_needed_and_words_never_need_torch(reader, tmp_path):
    reader.warm("audio")  # Converting the model, once, does need torch.
    (tmp_path / "clip").write_bytes(video(slides(), media_inputs.spoken()))
    output = run_script(
        tmp_path,
        "print({'av', 'cv2', 'PIL', 'onnxruntime', 'ctranslate2', 'librosa'} & set(sys.modules))\n"
        f"print(len(reader.read('video', {str(tmp_path / 'clip')!r}).passages), 'torch' in sys.modules)\n",
    )
    assert output.splitlines() == ["set()", "2 False"]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, only an idle decoder notices")
def test_a_stuck_decoder_ends_with_its_parent(tmp_path):
    output = run_script(
        tmp_path,
        "import media_inputs, psutil\n"
        "pieces = reader._worker.run(60, media_inputs.hanging_decoder)\nnext(pieces)\n"
        "print(psutil.Process().children()[0].pid, flush=True)\nos.kill(os.getpid(), 9)\n",
    )
    children = [child for child in psutil.process_iter() if child.pid == int(output)]
    _, left = psutil.wait_procs(children, timeout=5)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in left)
