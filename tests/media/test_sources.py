import base64
import hashlib
import os
import threading

import pytest
from media_inputs import MARKER, slides, video

from hatesift.core.errors import InputError
from hatesift.core.limits import Limits
from hatesift.encoders import sources
from hatesift.encoders.media import LargeFile, content_hash, load

DATA = bytes(range(256)) * 4
LIMITS = Limits()
SMALL = Limits(max_media_bytes=100)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "a meme.png").write_bytes(DATA)
    return tmp_path / "a meme.png"


def test_every_way_of_naming_a_file_gives_its_bytes(path):
    items = [
        DATA,
        str(path),
        str(path).replace("/", "\\"),
        path.as_uri(),
        f"data:image/png;base64,{base64.encodebytes(DATA).decode()}",
        f"DATA:;BASE64,{base64.urlsafe_b64encode(DATA).decode().rstrip('=')}",
    ]
    assert [load(item, LIMITS) for item in items] == [DATA] * len(items)


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ("no/such/file.png", "No such file"),
        ("a\0b", "not a valid path"),
        ("x" * 5000, "too long"),
        ("data:image/png;base64", "no comma"),
        ("data:image/png;base64,!!!!", "not valid base64"),
        ("gopher://", "must be a path"),
    ],
)
def test_a_bad_item_is_refused_with_its_cause(item, cause):
    with pytest.raises(InputError, match=cause):
        load(item, LIMITS)


def test_a_pipe_or_a_folder_is_not_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for each in (tmp_path, tmp_path / "pipe"):
        with pytest.raises(InputError, match="not a regular file"):
            load(str(each), LIMITS)


def test_the_byte_limit_holds_for_every_source(path, server):
    def without_a_length(handler):
        handler.send_response(200)
        handler.end_headers()
        handler.wfile.write(DATA)

    server.answers = {"/stated": [DATA], "/unstated": [without_a_length]}
    uri = f"data:;base64,{base64.b64encode(DATA).decode()}"
    for item in (DATA, str(path), uri, f"{server.url}/stated", f"{server.url}/unstated"):
        with pytest.raises(InputError, match="max_media_bytes"):
            load(item, SMALL)


def test_a_download_is_tried_again_only_when_that_may_help(server):
    server.answers = {"/busy": [503, DATA]}
    assert load(f"{server.url}/busy", LIMITS) == DATA
    with pytest.raises(InputError, match="404") as refusal:
        load(f"{server.url}/gone?token=secret", LIMITS)
    assert server.asked == ["/busy", "/busy", "/gone?token=secret"]
    assert "secret" not in str(refusal.value)


def test_a_silent_server_times_out(server):
    released = threading.Event()
    server.answers = {"/silent": [lambda _: released.wait(30)]}
    with pytest.raises(InputError, match="timed out"):
        load(f"{server.url}/silent", Limits(stall_s=0.1))
    released.set()


def test_s3_objects_come_from_the_configured_endpoint(server, monkeypatch):
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.setenv(name, server.url)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "test")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    server.answers = {"/bucket/a%20meme.png": [DATA]}
    assert load("s3://bucket/a meme.png", LIMITS) == DATA
    with pytest.raises(InputError, match="max_media_bytes"):
        load("s3://bucket/a meme.png", SMALL)
    with pytest.raises(InputError, match="no such object"):
        load("s3://bucket/missing.png", LIMITS)


def test_large_media_stays_on_disk_and_reads_the_same(reader, tmp_path, server, monkeypatch):
    monkeypatch.setattr(sources, "IN_MEMORY_BYTES", 100)
    clip = video(slides())
    (tmp_path / "clip.m3u8").write_bytes(clip)
    server.answers = {"/clip": [clip]}
    for item in (str(tmp_path / "clip.m3u8"), f"{server.url}/clip"):
        loaded = load(item, LIMITS)
        assert isinstance(loaded, LargeFile)
        assert content_hash(loaded) == content_hash(clip) == hashlib.sha256(clip).hexdigest()
        assert reader.read("video", loaded).text == MARKER
    download = loaded.path
    del loaded
    assert not download.exists()
