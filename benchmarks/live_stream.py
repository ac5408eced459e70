"""Follows a 720p stream with continuous speech and 20 chat lines a second, and reports lag, memory and work.

    python benchmarks/live_stream.py [--minutes 10] [--through serve|watch]

`serve` sends JPEG frames twice a second, 48 kHz PCM and chat over the WebSocket. `watch` follows H.264 at 30 frames a
second from an RTMP server, with chat in a named pipe. The picture never rests and has a caption that changes every 5 s.
The speech is the demo's sentences, 0.4 s apart, of which every fourth is hateful. Chat is HateXplain's posts, each sent
once. All lags are measured here, at the client; the first half minute, in which the readers start, is left out.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path

import av
import numpy as np
import psutil
from common import distinct_posts, memory_of, options_parser
from live_inputs import HARMLESS_CLIPS, HATEFUL_CLIPS, named, pcm, rtmp_server, said
from media_inputs import QUICK, RATE, saved, silence, written
from PIL import Image
from served import KEY, serving
from websockets.sync.client import connect

from hatesift.serve.launch import free_port

SIZE, LINES_A_SECOND, PAUSE_S, CHUNK_S = (1280, 720), 20, 0.4, 0.125
LOOP_S = 20


def speech(seconds: float) -> tuple[np.ndarray, list[float]]:
    """The sound, and when each hateful sentence ends."""
    pieces, ends, length = [], [], 0
    for index in count():
        hateful = index % 4 == 3
        clip = said(HATEFUL_CLIPS[index // 4 % 10] if hateful else HARMLESS_CLIPS[index % 10])
        if (length + len(clip)) / RATE > seconds - 1:
            break
        pieces += [clip, silence(PAUSE_S)]
        ends += [(length + len(clip)) / RATE] * hateful
        length += len(clip) + len(pieces[-1])
    return np.concatenate([*pieces, silence(seconds - length / RATE)]), ends


@cache
def _layers(caption: int) -> tuple[Image.Image, Image.Image]:
    blots = Image.fromarray(np.random.default_rng(0).integers(0, 160, (18, 32, 3), np.uint8))
    text = f"Welcome back to part {caption + 1} of the show"
    return blots.resize(SIZE, Image.Resampling.BICUBIC), written(text, SIZE, "L", 255, 0, at=(640, 650))


def picture(time_s: float) -> Image.Image:
    scenery, ink = _layers(int(time_s // 5))
    image = Image.fromarray(np.roll(np.asarray(scenery), round(time_s * SIZE[0] / LOOP_S), 1))
    image.paste("white", mask=ink)
    return image


def encode(path: Path, sound: np.ndarray) -> None:
    """A short loop of video is encoded once, and its packets are repeated."""
    with av.open(path.with_suffix(".loop"), "w", "flv") as loop:
        stream = loop.add_stream("libx264", 30, {"preset": "veryfast", "g": "60", "bf": "0", "b": "3M"})
        stream.cctx.width, stream.cctx.height = SIZE
        for step in range(30 * LOOP_S):
            loop.mux(stream.encode(av.VideoFrame.from_image(picture(step / 30))))
        loop.mux(stream.encode(None))
    with av.open(path, "w") as whole:
        with av.open(path.with_suffix(".loop")) as loop:
            pictures = whole.add_stream_from_template(loop.streams.video[0])
        voice = whole.add_stream("aac", 48_000, QUICK["aac"], layout="stereo")
        for start_s in range(0, len(sound) // RATE, LOOP_S):
            frame = av.AudioFrame.from_ndarray(sound[None, start_s * RATE : (start_s + LOOP_S) * RATE], "fltp", "mono")
            frame.sample_rate, frame.pts = RATE, start_s * RATE
            packets = voice.encode(frame)
            with av.open(path.with_suffix(".loop")) as loop:
                for packet in loop.demux():
                    if packet.size and start_s + packet.pts * packet.time_base < len(sound) / RATE:
                        packet.pts = packet.dts = packet.pts + int(start_s / packet.time_base)
                        packet.stream = pictures
                        packets.append(packet)
            whole.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))


class Run:
    """What was sent and what came back, timed from the stream's start."""

    def __init__(self, seconds: float, texts: list[str]) -> None:
        self.seconds, self._texts, self.events, self.sent = seconds, texts, [], {}
        self.began = time.monotonic()

    def receive(self, messages: Iterable[str], last: str) -> None:
        for message in messages:
            self.events.append(json.loads(message) | {"at": time.monotonic() - self.began})
            if self.events[-1]["event"] == last:
                return

    def play(self, timed: list[tuple[float, bytes]], send: Callable[[str | bytes], object]) -> None:
        """Sends each message at its time, and the chat between them."""
        lines = [(index / LINES_A_SECOND, index) for index in range(int(self.seconds * LINES_A_SECOND))]
        for time_s, item in sorted([*timed, *lines], key=lambda pair: pair[0]):
            time.sleep(max(0, self.began + time_s - time.monotonic()))
            if isinstance(item, int):
                self.sent[item] = time.monotonic() - self.began
                text, author = self._texts[item % len(self._texts)], item * 7919 % 1000 if item % 4 else item % 40
                item = json.dumps({"type": "chat", "id": item, "author": author, "text": text})
            send(item)


def cpu_seconds(process: psutil.Process) -> float:
    total = 0.0
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):
            total += sum(member.cpu_times()[:2])
    return total


@contextmanager
def measured(process: psutil.Process, run: Run) -> Iterator[None]:
    before = cpu_seconds(process)
    with memory_of(process, 10) as run.megabytes:
        yield
        run.cpu_s = cpu_seconds(process) - before


def through_serve(run: Run, sound: np.ndarray, model: str, folder: Path) -> None:
    frames = [b"\2" + saved(picture(step / 2), "JPEG", quality=80) for step in range(2 * LOOP_S)]
    timed = [(step / 2, frames[step % len(frames)]) for step in range(int(2 * run.seconds))]
    for start in range(0, len(sound), size := int(CHUNK_S * RATE)):
        chunk = np.interp(np.arange(3 * size) / 3, np.arange(size + 1), np.resize(sound[start:][: size + 1], size + 1))
        timed.append(((start + size) / RATE, b"\1" + pcm(chunk)))
    with (
        serving(folder / "log", "--model", model, "live.warm=true", "max_replicas=1") as server,
        connect(
            f"ws{server.url[4:]}/v1/stream?room=show",
            additional_headers={"authorization": f"Bearer {KEY}"},
            proxy=None,
            compression=None,
        ) as socket,
    ):
        socket.send(json.dumps({"type": "audio", "rate": 3 * RATE}))
        run.began = time.monotonic()
        (receiving := threading.Thread(target=run.receive, args=(socket, "flushed"))).start()
        with measured(server.process, run):
            run.play(timed, socket.send)
        socket.send(json.dumps({"type": "flush"}))
        receiving.join()


def through_watch(run: Run, sound: np.ndarray, model: str, folder: Path) -> None:
    encode(folder / "show.flv", sound)
    os.mkfifo(folder / "chat")
    url = f"rtmp://127.0.0.1:{free_port()}/live/show"
    command = [sys.executable, "-m", "hatesift", "watch", url, "--all", "--chat", folder / "chat", "--model", model]
    with (
        rtmp_server(url, (folder / "show.flv").read_bytes(), pace=1) as source,
        psutil.Popen([*command, "reconnect_s=0"], stdout=subprocess.PIPE, text=True) as watch,
        (folder / "chat").open("w", buffering=1) as chat,
    ):
        while not any(each.raddr for each in psutil.Process(source.pid).net_connections("tcp")):
            time.sleep(0.005)
        run.began = time.monotonic()
        (receiving := threading.Thread(target=run.receive, args=(watch.stdout, "end"))).start()
        run.seconds -= 1  # The figures are taken before the process ends.
        with measured(watch, run):
            run.play([], lambda line: chat.write(f"{line}\n"))
        receiving.join()


def report(run: Run, ends: list[float]) -> None:
    settled = min(30, run.seconds / 4)
    middle = (settled + run.seconds) / 2
    verdicts, totals = named("verdict", run.events), run.events[-1]
    chat = [(run.sent[each["id"]], each["at"] - run.sent[each["id"]]) for each in verdicts if each["kind"] == "chat"]
    alerts = [each for each in named("alert", run.events) if each["kind"] == "speech"]
    raised = [(end, each["at"] - end) for end in ends for each in alerts if -2 < each["time_s"][1] - end < 4]
    screens = [(each["time_s"][0], each["at"] - each["time_s"][0]) for each in verdicts if each["kind"] == "screen"]
    for name, pairs in (("Chat verdict", chat), ("Speech alert", raised), ("Screen verdict", screens)):
        times, lags = np.array([pair for pair in pairs if pair[0] > settled] or [(0, np.nan)]).T
        median, p95, worst = 1000 * np.percentile(lags, (50, 95, 100))
        halves = [
            f"{1000 * np.median(half):.0f}" for half in (lags[times < middle], lags[times >= middle]) if len(half)
        ]
        print(f"{name}: median {median:.0f} ms, p95 {p95:.0f}, worst {worst:.0f}; by half {' and '.join(halves)}")
    print(f"Chat: {len(chat)} of {len(run.sent)} lines judged, {len(named('error', run.events))} errors")
    print(f"Speech: {len(dict(raised))} of {len(ends)} hateful sentences alerted, in {len(alerts)} alerts")
    print(f"Skipped: {totals['skipped_s']:.1f} s of sound, {totals['skipped_frames']} of {totals['frames']} frames")
    memory = run.megabytes[int(settled / 10 + 1) :] or run.megabytes
    print(f"Memory: {memory[0]:.0f} MB once settled, {memory[-1]:.0f} at the end, {max(memory):.0f} at most")
    print(f"Work: {1000 * run.cpu_s / run.seconds:.0f} ms of CPU for each second of stream, chat included")


def main() -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--through", choices=["serve", "watch"], default="serve")
    options = parser.parse_args()
    sound, ends = speech(seconds := round(60 * options.minutes))
    run = Run(seconds, distinct_posts(options.data))
    with tempfile.TemporaryDirectory() as folder:
        (through_serve if options.through == "serve" else through_watch)(run, sound, options.model, Path(folder))
    report(run, ends)


if __name__ == "__main__":
    main()
