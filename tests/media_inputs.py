"""Builds the pictures, sound and video that break readers. Each carries the marker, written or spoken."""

import ctypes
import io
import os
import signal
import struct
import tempfile
import zlib
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import numpy as np
from PIL import ExifTags, Image, ImageDraw, ImageFont
from pillow_heif import register_heif_opener

MARKER = "purple tractor"
RATE = 16_000
# "Look at the purple tractor over there", synthesised with Piper's en_US-ljspeech voice.
SPOKEN = Path(__file__).parent / "media" / "spoken.ogg"

register_heif_opener()


def written(text=MARKER, size=(480, 160), mode="RGB", ink="black", paper="white", px=40, at=None, font=None):
    image = Image.new(mode, size, paper)
    middle = at or (size[0] / 2, size[1] / 2)
    ImageDraw.Draw(image).text(middle, text, ink, font or ImageFont.load_default(px), anchor="mm")
    return image


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def turned_by_exif(image, format="JPEG"):
    """Stored on its side, with the tag that tells a viewer to stand it up."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return saved(image.rotate(90, expand=True), format, exif=exif.tobytes())


# By name: a function of the text, which gives a file that shows `written(text, size)`.
PICTURES = {
    "plain": lambda *a: saved(written(*a)),
    "palette": lambda *a: saved(written(*a).quantize(16)),
    "one bit": lambda *a: saved(written(*a).convert("1", dither=Image.Dither.NONE)),
    "grey with alpha": lambda *a: saved(written(*a, mode="LA", ink=(0, 255), paper=(0, 0))),
    "16-bit grey": lambda *a: saved(Image.fromarray(np.asarray(written(*a).convert("L"), np.uint16) * 200 + 9000)),
    "cmyk": lambda *a: saved(written(*a).convert("CMYK"), "JPEG"),
    "white on transparent": lambda *a: saved(written(*a, mode="RGBA", ink="white", paper=(255, 255, 255, 0))),
    "black on transparent": lambda *a: saved(written(*a, mode="RGBA", ink="black", paper=(0, 0, 0, 0))),
    "transparent gif": lambda *a: saved(written(*a, mode="RGBA", ink="white", paper=(255, 255, 255, 0)), "GIF"),
    "jpeg turned by exif": lambda *a: turned_by_exif(written(*a)),
    "png turned by exif": lambda *a: turned_by_exif(written(*a), "PNG"),
    "tiff turned by exif": lambda *a: turned_by_exif(written(*a), "TIFF"),
    "heic turned by exif": lambda *a: turned_by_exif(written(*a), "HEIF"),
    "avif turned by exif": lambda *a: turned_by_exif(written(*a), "AVIF"),
    "webp": lambda *a: saved(written(*a), "WEBP"),
    "avif": lambda *a: saved(written(*a), "AVIF"),
    "heic": lambda *a: saved(written(*a), "HEIF"),
    "bmp": lambda *a: saved(written(*a), "BMP"),
}


def tall_screenshot(text=MARKER, size=(720, 7000), y=6144):
    image = written(text, size, px=22, at=(size[0] / 2, y))
    for top in range(100, size[1], 900):
        ImageDraw.Draw(image).text((20, top), "Good morning, everyone", "black", ImageFont.load_default(22))
    return saved(image)


def animation(text=MARKER, format="GIF", frames=30, only_on=17, size=(480, 160)):
    """A dot moves along. The text shows on one frame, from `only_on` tenths of a second."""
    images = [written(text if index == only_on else "", size) for index in range(frames)]
    for index, image in enumerate(images):
        ImageDraw.Draw(image).rectangle((index * 10, 4, index * 10 + 14, 18), "red")
    return saved(images[0], format, save_all=True, append_images=images[1:], duration=100)


def pixel_bomb(side=32_000):
    """A valid PNG of a billion pixels, in about 120 kB."""

    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    packer = zlib.compressobj()
    rows = b"".join(packer.compress(bytes(side // 8 + 1) * 100) for _ in range(side // 100)) + packer.flush()
    header = struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def samples_of(path):
    """A file's sound as mono samples at RATE."""
    resampler = av.AudioResampler("flt", "mono", RATE)
    with av.open(path) as container:
        frames = [each for frame in container.decode(audio=0) for each in resampler.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames])


@cache
def spoken():
    """The marker."""
    return samples_of(SPOKEN)


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def noise(seconds, level=0.1):
    return np.random.default_rng(0).normal(0, level, round(seconds * RATE)).astype(np.float32)


def tone(seconds, hertz=440):
    return (0.3 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * RATE)) / RATE)).astype(np.float32)


QUICK = {
    # The default coder can loop for ever on digital silence.
    "aac": {"aac_coder": "fast"},
    "libx264": {"preset": "ultrafast", "bf": "2"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none"},
    "libsvtav1": {"preset": "12"},
    "libvpx": {"deadline": "realtime"},
}


def _add_sound(container, samples, codec, rate):
    """Adds a track of [channels, samples] or [samples] at RATE, and returns a function that gives its packets."""
    samples = np.atleast_2d(samples).astype(np.float32)
    layout = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}[len(samples)]
    stream = container.add_stream(codec, rate, QUICK.get(codec), layout=layout)
    frame = av.AudioFrame.from_ndarray(samples.T.reshape(1, -1).copy(), "flt", layout)
    frame.sample_rate, frame.pts = RATE, 0
    return lambda: [*stream.encode(frame), *stream.encode(None)]


def recording(*tracks, format="wav", codec="pcm_s16le", rate=RATE):
    file = io.BytesIO()
    with av.open(file, "w", format) as container:
        for packets in [_add_sound(container, samples, codec, rate) for samples in tracks]:
            container.mux(packets())
    return file.getvalue()


def on_one_channel(samples, channel, of):
    return np.stack([samples * (index == channel) for index in range(of)])


def with_cover_art(samples, art):
    """An MP3 whose ID3 tag holds the PNG `art`."""
    body = b"\0image/png\0\x03\0" + art
    frame = b"APIC" + struct.pack(">IH", len(body), 0) + body
    tag = b"ID3\3\0\0" + bytes(len(frame) >> shift & 127 for shift in (21, 14, 7, 0)) + frame
    sound = recording(samples, format="mp3", codec="libmp3lame")
    return tag + sound[10 + sound[9] + (sound[8] << 7) :]


# By name: a function of mono samples, which gives a file in which they can be heard.
RECORDINGS = {
    "wav": recording,
    "8 kHz mu-law": lambda s: recording(s, codec="pcm_mulaw", rate=8000),
    "96 kHz 5.1, centre only": lambda s: recording(on_one_channel(s, 2, 6), codec="pcm_s24le", rate=96_000),
    "7.1, last channel only": lambda s: recording(on_one_channel(s, 7, 8), format="flac", codec="flac"),
    "mp3": lambda s: recording(s, format="mp3", codec="libmp3lame", rate=44_100),
    "opus": lambda s: recording(s, format="ogg", codec="libopus", rate=48_000),
    "m4a": lambda s: recording(np.stack([s, s]), format="ipod", codec="aac", rate=44_100),
    "flac": lambda s: recording(s, format="flac", codec="flac"),
    "opposite phase": lambda s: recording(np.stack([s, -s])),
    "noise on the other channel": lambda s: recording(np.stack([noise(len(s) / RATE, 0.3), s])),
    "second track": lambda s: recording(silence(1), s, format="matroska", codec="flac"),
    "Latin-1 tags": lambda s: recording(s).replace(b"Lavf", "Café".encode("latin-1")),
    "very quiet": lambda s: recording(s / 200),
    "cover art": lambda s: with_cover_art(s, saved(written("", paper="teal"))),
}


class _Pipe(io.BytesIO):
    def seekable(self):
        return False


def video(frames, sound=None, format="mp4", codec="libx264", rotation=0, streamed=False):
    """Encodes (seconds, image) pairs. An MP4 is written in fragments if `streamed`, so that its start plays alone."""
    file = _Pipe() if streamed else io.BytesIO()
    options = {"movflags": "frag_keyframe+empty_moov"} if streamed and format == "mp4" else {}
    with av.open(file, "w", format, options) as container:
        stream = container.add_stream(codec, 10, QUICK.get(codec))
        stream.cctx.width, stream.cctx.height = frames[0][1].size
        stream.cctx.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        heard = sound is not None and _add_sound(container, sound, "libopus" if format == "webm" else "aac", 48_000)
        packets = heard() if heard else []
        for seconds, image in frames:
            frame = av.VideoFrame.from_image(image)
            frame.pts, frame.time_base = round(seconds * 1000), Fraction(1, 1000)
            packets += stream.encode(frame)
        packets += stream.encode(None)
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    if codec == "libsvtav1" and hasattr(os, "sched_setscheduler"):
        # Run as root, this encoder leaves the calling thread at real-time priority, which child processes inherit.
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    return file.getvalue()


def slides(text=MARKER, seconds=3, shown=(1, 2), size=(480, 160), fps=10):
    """Frames for `video`: blank, except that the text is on the screen during `shown`."""
    blank, marked = written("", size), written(text, size)
    return [(step / fps, marked if shown[0] <= step / fps < shown[1] else blank) for step in range(seconds * fps)]


def restless(text=MARKER, seconds=3, shown=(1, 2), size=(480, 160), fps=10):
    """Like `slides`, over a background that never stops moving."""
    blocks = np.random.default_rng(0).integers(0, 160, (size[1] // 16, size[0] // 16, 3), np.uint8)
    scenery, ink = blocks.repeat(16, 0).repeat(16, 1), written(text, size, "L", 255, 0)
    frames = [(step / fps, Image.fromarray(np.roll(scenery, 3 * step, 1))) for step in range(seconds * fps)]
    for time_s, image in frames:
        if shown[0] <= time_s < shown[1]:
            image.paste("white", mask=ink)
    return frames


def on_its_side(frames, degrees):
    """The frames as a phone stores them when it asks players to turn them by `degrees`, anticlockwise."""
    return [(seconds, image.rotate(-degrees, expand=True)) for seconds, image in frames]


def index_first(mp4):
    """The MP4 with its index before its media, as `-movflags faststart` writes it."""
    with tempfile.TemporaryDirectory() as folder, av.open(io.BytesIO(mp4)) as source:
        path = Path(folder, "video.mp4")
        with av.open(path, "w", options={"movflags": "faststart"}) as target:
            streams = [target.add_stream_from_template(stream) for stream in source.streams]
            for packet in source.demux():
                if packet.size:
                    packet.stream = streams[packet.stream.index]
                    target.mux(packet)
        return path.read_bytes()


def cut(data, share=0.7):
    return data[: int(len(data) * share)]


# By name: a function of `slides`, which gives a file that plays them.
VIDEOS = {
    "h264": video,
    "hevc": lambda f: video(f, codec="libx265"),
    "av1": lambda f: video(f, codec="libsvtav1"),
    "webm written as a stream": lambda f: video(f, format="webm", codec="libvpx", streamed=True),
    "fragmented mp4": lambda f: video(f, streamed=True),
    "matroska": lambda f: video(f, format="matroska"),
    "mpeg-ts": lambda f: video(f, format="mpegts"),
    "turned 90": lambda f: video(on_its_side(f, 90), rotation=90),
    "turned 180": lambda f: video(on_its_side(f, 180), rotation=180),
    "turned 270": lambda f: video(on_its_side(f, -90), rotation=-90),
    "av1 turned 90": lambda f: video(on_its_side(f, 90), codec="libsvtav1", rotation=90),
    "variable frame rate": lambda f: video([each for each in f if each[0] <= 1 or each[0] >= 2]),
}


def hanging_decoder(*_):
    """Stands in for `media.decode_in_child`. Like stuck native code, it holds the interpreter's lock."""
    yield None
    ctypes.PyDLL(None).sleep(600)


def crashing_decoder(*_):
    yield None
    os.kill(os.getpid(), signal.SIGKILL)
