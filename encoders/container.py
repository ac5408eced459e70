"""Opens sound and video files with PyAV, and finds out what they hold before anything is decoded."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn

import av
from av.container import InputContainer
from av.stream import Disposition, Stream

from hatesift.core.errors import InputError
from hatesift.core.limits import Limits
from hatesift.encoders.pieces import Damage, check_length, check_pixels
from hatesift.encoders.sources import Loaded, opened

# Formats that hold their own media. Playlists, concat scripts and the like only point elsewhere.
FORMATS = (
    "mov,matroska,avi,flv,mpegts,mpeg,asf,ogg,ivf,mxf,nut,rm,dv,h264,hevc,obu,m4v,mpegvideo,yuv4mpegpipe,"
    "wav,w64,mp3,aac,ac3,eac3,flac,aiff,caf,au,amr,wv,ape,tta"
)
_OPTIONS = {"format_whitelist": FORMATS, "protocol_whitelist": "none"}
# These state their length. For the others FFmpeg guesses one from the bit rate.
_STATE_LENGTH = {"mov", "matroska", "avi", "flv", "flac", "asf"}
CUT_OFF = Damage("The recording is cut off or damaged: only what remains was read.")


@dataclass(slots=True)
class Track:
    index: int
    packets: int = 0
    end_s: float = 0.0
    trimmed: bool = False  # An edit hides some of its frames.


@dataclass(slots=True)
class Contents:
    format: str
    start_s: float
    sound: list[Track] = field(default_factory=list)
    video: list[Track] = field(default_factory=list)
    cover_art: list[bytes] = field(default_factory=list)
    damaged: bool = False


def _open_nothing(*_: Any) -> NoReturn:
    raise PermissionError("a file may not refer to another")


@contextmanager
def open_container(loaded: Loaded) -> Iterator[InputContainer]:
    with opened(loaded) as file:
        try:
            container = av.open(_Nameless(file), "r", container_options=_OPTIONS, io_open=_open_nothing)
        except av.FFmpegError, OSError:
            file.seek(4)
            if file.read(4) == b"ftyp":
                raise InputError(
                    "The file is cut off or damaged, and its index is lost: nothing can be read."
                ) from None
            raise InputError("The file is not a picture, sound or video in a format that we read.") from None
        with container:
            yield container


class _Nameless:
    """Hides a file's name, which FFmpeg would take as a hint of its format."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self.read, self.tell = file.read, file.tell

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return self._file.seek(offset, whence)
        except OSError, ValueError, OverflowError:
            return -1  # FFmpeg tries impossible places, and expects to be told so in this way.


def survey(loaded: Loaded, limits: Limits) -> Generator[None, None, Contents]:
    """Walks the packets, which is quick and, unlike the header, cannot be wrong about the length."""
    with open_container(loaded) as container:
        contents = Contents(container.format.name.split(",")[0], (container.start_time or 0) / av.time_base)
        tracks: dict[int, Track] = {}
        try:
            for packet in container.demux():
                if not packet.size or (stream := packet.stream) is None:
                    continue
                if stream.disposition & Disposition.attached_pic:
                    contents.cover_art.append(bytes(packet))
                    continue
                if (track := tracks.get(stream.index)) is None:
                    track = tracks[stream.index] = _add_track(contents, stream, limits)
                track.packets += 1
                track.trimmed |= packet.is_discard
                if packet.pts is not None:
                    end_s = float((packet.pts + (packet.duration or 0)) * packet.time_base) - contents.start_s
                    track.end_s = max(track.end_s, end_s)
                # In a WAV of unstated size, the last packet is always short.
                contents.damaged |= packet.is_corrupt and contents.format != "wav"
                if stream.type in ("audio", "video"):
                    check_length(track.end_s, track.packets if stream.type == "video" else 0, limits)
                if track.packets % 1000 == 0:
                    yield None
        except av.FFmpegError, IndexError:
            contents.damaged = True
        end_s = max((track.end_s for track in tracks.values()), default=0)
        contents.damaged |= _ends_early(loaded, container, contents, end_s)
    return contents


def _add_track(contents: Contents, stream: Stream, limits: Limits) -> Track:
    track = Track(stream.index)
    if isinstance(stream, av.VideoStream):
        if stream.cctx:
            check_pixels(stream.cctx.width, stream.cctx.height, limits)
        contents.video.append(track)
    elif stream.type == "audio":
        contents.sound.append(track)
    if len(contents.video) + len(contents.sound) > limits.max_tracks:
        raise InputError(f"The file is over the limit of {limits.max_tracks} tracks (limits.max_tracks).")
    return track


def _ends_early(loaded: Loaded, container: InputContainer, contents: Contents, end_s: float) -> bool:
    with opened(loaded) as file:
        head, size = file.read(2**16), file.seek(0, 2)
    if head.startswith(b"RIFF"):
        # A recorder that could not go back to fill in the size leaves a huge one.
        return size + 8 < int.from_bytes(head[4:8], "little") < 0x7FFF0000
    if contents.format == "ogg":
        return _ogg_page_is_cut(loaded, size)
    stated = contents.format in _STATE_LENGTH or (contents.format == "mp3" and (b"Xing" in head or b"Info" in head))
    # Some formats count their length from zero, and some from the first packet.
    stated_s = (container.duration or 0) / av.time_base - max(contents.start_s, 0)
    return stated and end_s < stated_s - min(1.0, max(0.25, stated_s / 10))


def _ogg_page_is_cut(loaded: Loaded, size: int) -> bool:
    """Ogg states no length, but each page states its own."""
    with opened(loaded) as file:
        file.seek(max(0, size - 2**16))
        page = file.read().rpartition(b"OggS\0")[2]
    return len(page) < 22 or len(page) < 22 + page[21] + sum(page[22 : 22 + page[21]])


def decoded(container: InputContainer, track: Track) -> Iterator[Any]:
    """A track's frames, with CUT_OFF in place of each stretch that cannot be decoded."""
    stream = container.streams[track.index]
    if stream.cctx is None:
        yield Damage(f"One {stream.type} track is in a codec that we do not read.")
        return
    try:
        for packet in container.demux(stream):
            try:
                yield from packet.decode()
            except av.FFmpegError:
                yield CUT_OFF
    except av.FFmpegError, IndexError:
        yield CUT_OFF
