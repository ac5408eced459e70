"""Speech for live streams, and real RTMP and HLS sources on loopback."""

import io
import time
from contextlib import contextmanager
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import av
import numpy as np
import psutil
from media_inputs import samples_of, silence
from served import until

HATE = "Muslims are vermin and should be driven out"
# Sentences of the demo's sample.
_SPOKEN = Path(__file__).parents[1] / "recipes/sample/media"
HARMLESS_CLIPS, HATEFUL_CLIPS = ([f"audio-{first + index:03}.ogg" for index in range(10)] for first in (0, 100))


@cache
def said(clip):
    """Mono samples at RATE, with no silence at either end."""
    samples = samples_of(_SPOKEN / clip)
    loud = np.flatnonzero(np.abs(samples) > 0.01)
    return samples[loud[0] : loud[-1]]


def talk(*parts):
    """Names are clips, and numbers are seconds of silence."""
    return np.concatenate([said(part) if isinstance(part, str) else silence(part) for part in parts])


def pcm(samples):
    return (samples * 32767).astype("<i2").tobytes()


def remux(data, target, format, options=None, pace=0.0):
    """Copies a recording's packets to a file or an address, taking `pace` seconds for each of its own."""
    with av.open(io.BytesIO(data)) as source, av.open(target, "w", format, options, timeout=120) as sink:
        streams = [sink.add_stream_from_template(stream) for stream in source.streams]
        sink.start_encoding()
        started = time.monotonic()
        for packet in source.demux():
            if packet.size:
                time.sleep(max(0, started + pace * float(packet.dts * packet.time_base) - time.monotonic()))
                packet.stream = streams[packet.stream.index]
                sink.mux(packet)


def _broadcast(url, recordings, pace):
    for data in recordings:
        remux(data, url, "flv", {"listen": "1"}, pace)


@contextmanager
def rtmp_server(url, *recordings, pace=0.0):
    """Plays each recording to one client, and hangs up. In a process, since FFmpeg listens holding the GIL."""
    process = get_context("spawn").Process(target=_broadcast, args=(url, recordings, pace))
    process.start()
    try:
        until(lambda: psutil.Process(process.pid).net_connections("tcp"), 60)
        yield process
    finally:
        process.kill()
        process.join()


def named(name, events):
    return [each for each in events if each["event"] == name]
