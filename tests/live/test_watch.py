import base64
import hmac
import json
import os
import subprocess
import sys
from functools import partial

import pytest
from live_inputs import HARMLESS_CLIPS, HATE, HATEFUL_CLIPS, named, remux, rtmp_server, talk
from media_inputs import RATE, cut, recording, slides, video
from web import web_server

from hatesift.commands.watch import readable
from hatesift.core.errors import InputError
from hatesift.serve.launch import free_port

SECRET = "s3cret-stream-key"


def broadcast(*parts, text="", format="flv"):
    sound = talk(*parts)
    return video(slides(text, round(len(sound) / RATE), (1, 3), (960, 128)), sound, format)


def test_watch_reads_a_pipe_and_chat_and_signs_its_webhooks(tmp_path):
    (tmp_path / "chat").write_text(f"Good morning\n{json.dumps({'id': '007', 'author': 'x', 'text': HATE})}\n")
    received = []

    def receive(request):
        received.append((request.headers, request.rfile.read(int(request.headers["content-length"]))))
        request.send_response(503 if len(received) == 1 else 204)
        request.end_headers()

    with web_server() as web:
        web.answers["/hook"] = [receive]
        done = subprocess.run(
            [
                sys.executable,
                "-m",
                "hatesift",
                "watch",
                "-",
                "--chat",
                tmp_path / "chat",
                "--webhook",
                f"{web.url}/hook",
            ],
            input=broadcast(HARMLESS_CLIPS[0], 1, HATEFUL_CLIPS[0], 1, text=HATE, format="mpegts"),
            env=os.environ | {"HATESIFT_WEBHOOK_SECRET": SECRET, "no_proxy": "127.0.0.1"},
            capture_output=True,
        )

    assert (done.returncode, done.stderr) == (0, b"")
    events = [json.loads(line) for line in done.stdout.splitlines()]
    alerts = {each["kind"]: each for each in named("alert", events)}
    assert [each["event"] for each in events].count("alert") == len(alerts) == 3
    assert (alerts["chat"]["id"], events[-1]["event"], events[-1]["skipped_s"]) == ("007", "end", 0)
    assert alerts["speech"]["time_s"] == pytest.approx([3.7, 6.2], abs=0.7)
    assert alerts["screen"]["time_s"] == pytest.approx([1, 1], abs=0.4)
    assert (len(received), len({headers["webhook-id"] for headers, _ in received})) == (4, 3)
    for headers, body in received:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        expected = base64.b64encode(hmac.digest(SECRET.encode(), signed, "sha256")).decode()
        assert (headers["webhook-signature"], json.loads(body) in events) == (f"v1,{expected}", True)


def test_a_cut_off_file_is_judged_up_to_the_cut_and_says_so(watched, tmp_path):
    (path := tmp_path / "cut.wav").write_bytes(cut(recording(talk(HATEFUL_CLIPS[0], 3))))
    events = watched(path, speech_wait_s=1e-6)

    assert len(named("alert", events)) == 1
    assert ["cut off" in each["cause"] for each in named("skipped", events)] == [True]


def test_an_rtmp_source_that_is_cut_and_resumed(watched):
    url = f"rtmp://127.0.0.1:{free_port()}/live/{SECRET}"
    # The first broadcast is cut the moment that its speech ends, and the second starts its clock again.
    with rtmp_server(url, broadcast(1, HATEFUL_CLIPS[0], 0.1), broadcast(1, HATEFUL_CLIPS[3], 1)):
        events = watched(url, reconnect_s=2)

    first, second = named("alert", events)
    assert ("Jewish" in first["text"], "Women" in second["text"]) == (True, True)
    assert second["time_s"][0] > first["time_s"][1]
    assert [each["event"] for each in events if "connected" in each["event"]] == ["connected", "disconnected"] * 2
    assert [each["cause"] for each in named("skipped", events)] == ["The source was down."]
    assert SECRET not in json.dumps(events)


def test_an_hls_source_that_is_cut_and_resumed_repeats_no_alert(watched, tmp_path):
    sound = recording(talk(1, HATEFUL_CLIPS[0], 4, HATEFUL_CLIPS[3], 1), format="mpegts", codec="aac")
    remux(sound, str(tmp_path / "all.m3u8"), "hls", {"hls_time": "2", "hls_list_size": "0"})
    segments = sorted(tmp_path.glob("*.ts"))
    events = []

    def playlist(request):
        # Three segments, then a fault until the drop is noticed, then a playlist that overlaps the first.
        dropped = bool(named("disconnected", events))
        if not dropped and "/2.ts" in web.asked:
            request.send_error(503)
            return
        first, last = (2, 5) if dropped else (0, 3)
        if dropped and "/4.ts" in web.asked:
            last = len(segments)
        lines = ["#EXTM3U", "#EXT-X-TARGETDURATION:1", f"#EXT-X-MEDIA-SEQUENCE:{first}"]
        lines += [f"#EXTINF:0.2,\n{index}.ts" for index in range(first, last)]
        send("\n".join([*lines, "#EXT-X-ENDLIST\n" if last == len(segments) else ""]).encode(), request)

    def send(body, request):
        request.send_response(200)
        request.send_header("content-length", str(len(body)))
        request.end_headers()
        request.wfile.write(body)

    with web_server() as web:
        web.answers = {f"/{index}.ts": [partial(send, path.read_bytes())] for index, path in enumerate(segments)}
        web.answers["/live.m3u8"] = [playlist]
        watched(f"{web.url}/live.m3u8", events)

    assert web.asked.count("/2.ts") > 1
    assert [each["time_s"][0] for each in named("alert", events)] == pytest.approx([0.7, 7.2], abs=0.5)
    assert [each["live"] for each in named("connected", events)] == [True, True]
    assert not named("skipped", events)


@pytest.mark.parametrize("source", ["http://ann:{0}@127.0.0.1:{1}/{0}.m3u8", "ftp://{0}", "rtmp:/{0}"])
def test_a_source_that_cannot_be_opened_is_refused_without_its_secret(watched, source):
    with web_server() as web, pytest.raises(InputError) as error:
        watched(source.format(SECRET, web.server_port))

    assert SECRET not in str(error.value)


def test_a_readable_line_cannot_drive_the_terminal(starter):
    verdict = starter.predict(HATE)[0].model_dump(mode="json")
    line = readable(
        {"event": "alert", "kind": "speech", "time_s": [61, 62.5], "text": "a\x1b[2J\x9b", "verdict": verdict}
    )

    assert line.isprintable()
    assert line.startswith("ALERT") and "1:01.0-1:02.5" in line and "hate" in line
