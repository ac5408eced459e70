import asyncio
import base64
import json
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from live_inputs import HATE, HATEFUL_CLIPS, named, pcm, talk
from media_inputs import saved, written
from served import KEY
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from hatesift.fusion.live.settings import LiveSettings
from hatesift.serve.rooms import Relay, Rooms
from hatesift.serve.scaling import STREAMS, keep_streams

AS_A_BROWSER = ["hatesift", f"key.{base64.urlsafe_b64encode(KEY.encode()).decode().rstrip('=')}"]


@contextmanager
def joined(server, query="", **options):
    options = options or {"additional_headers": {"authorization": f"Bearer {KEY}"}}
    with connect(f"ws{server.url[4:]}/v1/stream?{query}", proxy=None, open_timeout=60, **options) as socket:
        socket.ready = json.loads(socket.recv(60))
        yield socket


def flushed(socket, *messages):
    """Sends the messages, and returns the events that come before the answer to a flush."""
    for message in (*messages, {"type": "flush"}):
        socket.send(json.dumps(message) if isinstance(message, dict) else message)
    return list(iter(lambda: (each := json.loads(socket.recv(180)))["event"] != "flushed" and each, False))


def test_a_stream_needs_the_key_and_an_allowed_origin(server):
    for options, status in [
        ({"origin": server.url}, 401),
        ({"subprotocols": ["hatesift", "key.d3Jvbmc"]}, 401),
        ({"subprotocols": AS_A_BROWSER, "origin": "https://elsewhere.example"}, 403),
    ]:
        with pytest.raises(InvalidStatus) as refused, joined(server, **options):
            pass
        assert refused.value.response.status_code == status
    with joined(server, subprotocols=AS_A_BROWSER, origin=server.url) as socket:
        assert (socket.subprotocol, socket.ready["takes"]) == ("hatesift", ["chat", "audio", "frame"])


def test_only_the_consoles_own_files_are_open(server):
    def status(method, path):
        return server.http.request(method, path, headers={"authorization": ""}).status_code

    assert 401 not in (status("GET", "/"), status("GET", "/console/none.js"))
    assert {status("POST", "/"), status("GET", "/console/%2e%2e/v1/model"), status("GET", "/v1/model")} == {401}


def test_members_see_a_rooms_lines_but_not_its_drafts_and_it_outlasts_them(server):
    with joined(server, "room=a") as ann, joined(server, "room=a") as bob, joined(server, "room=b") as other:
        line = {"type": "chat", "id": "007", "author": "ann", "text": "The immigrants in this town"}
        own = flushed(ann, {"type": "chat", "text": HATE, "draft": True}, line)
        [seen] = flushed(bob)
        assert flushed(other) == []
    assert {each["kind"]: each["verdict"]["decision"] == "flag" for each in own} == {"draft": True, "chat": False}
    assert (seen["id"], seen["text"], seen["member"]) == ("007", line["text"], ann.ready["member"])

    with joined(server, "room=a&explain=true") as again:
        events = flushed(again, line | {"id": "008", "text": "are vermin and should be driven out"})
    [alert] = named("alert", events)
    assert alert["ids"] == ["007", "008"]
    assert alert["verdict"]["evidence"]


def test_a_bad_message_is_answered_and_the_stream_goes_on(server):
    bad = ["{", "[]", b"", b"\7", b"\1no rate yet", {"type": "chat"}, {"type": "audio", "rate": 1}]
    bad += [{"type": "frame", "data": "?"}, {"type": "chat", "text": "a", "txet": "b"}, b"\2" + bytes(2**22)]
    with joined(server) as socket:
        events = flushed(socket, *bad, {"type": "chat", "text": "Good morning \ud800\0"})

    assert [each.get("code") for each in events] == [*["invalid_request"] * (len(bad) - 1), "too_large", None]


def test_a_microphone_and_a_camera_raise_alerts_though_the_reader_is_replaced_midway(server):
    sound = talk(1, HATEFUL_CLIPS[0], 1)
    floats = np.interp(np.arange(3 * len(sound)) / 3, np.arange(len(sound)), sound).repeat(2).astype("<f4").tobytes()
    chunks = [b"\1" + floats[start : start + 50_001] for start in range(0, len(floats), 50_001)]
    with joined(server) as socket:
        seen = flushed(socket, b"\2" + saved(written(HATE, (960, 120)), "JPEG"))
        [reader] = server.replicas("live")
        socket.send(json.dumps({"type": "audio", "rate": 48_000, "channels": 2, "format": "f32le"}))
        for index, chunk in enumerate(chunks):
            socket.send(chunk)
            if index == len(chunks) // 2:
                reader.kill()
        heard = flushed(socket)
        # In one piece, with no pause and no flush after it.
        data = base64.b64encode(pcm(talk(HATEFUL_CLIPS[3]))).decode()
        socket.send(json.dumps({"type": "audio", "rate": 16_000, "data": data, "time_s": 100}))
        unasked = json.loads(socket.recv(180))

    assert [each["kind"] for each in named("alert", seen + heard)] == ["screen", "speech"]
    assert named("alert", heard)[0]["time_s"] == pytest.approx([1, 3.4], abs=0.6)
    assert (unasked["verdict"]["decision"], round(unasked["time_s"][0])) == ("flag", 100)
    assert 'hatesift_live_events_total{event="alert",kind="screen"}' in server.http.get("/metrics").text


def test_gateways_share_their_rooms():
    async def main():
        relay, first, second, elsewhere = Relay(), [], [], []
        handle = SimpleNamespace(poll=SimpleNamespace(remote=relay.poll), publish=SimpleNamespace(remote=relay.publish))
        one, two = (Rooms(LiveSettings(), lambda: handle) for _ in range(2))
        with one.joined("a", first.append) as here, two.joined("a", second.append) as there:
            with two.joined("b", elsewhere.append):
                await asyncio.sleep(0)
                here.publish({"event": "verdict", "kind": "chat", "text": "hello"})
                await asyncio.sleep(0.05)
            assert (len(first), second, elsewhere, there.context([])) == (1, first, [], ["hello"])

    asyncio.run(main())


@pytest.mark.parametrize(("requests", "streams", "replicas"), [(10, 0, 1), (10, 1, 2), (30, 1, 3)])
def test_gateways_scale_down_only_when_no_stream_is_open(requests, streams, replicas):
    context = SimpleNamespace(
        current_num_replicas=2,
        target_num_replicas=2,
        total_num_requests=requests,
        config=SimpleNamespace(get_target_ongoing_requests=lambda: 10),
        aggregated_metrics={STREAMS: {"one": 0, "two": streams}},
    )
    assert keep_streams(context)[0] == replicas
