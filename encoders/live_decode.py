"""Decodes one connection to a stream, with its tracks side by side in time. This runs in the child process."""

import errno
import time
import zlib
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import av
import certifi
import cv2
from av.container import InputContainer
from av.stream import Discard, Disposition, Stream

from hatesift.core.errors import InputError
from hatesift.encoders.audio.tracks import Sounds
from hatesift.encoders.container import CUT_OFF, FORMATS, open_container, survey
from hatesift.encoders.pieces import Closed, Connected, Missed, Origin, Picture, Request, Resume, StreamPiece
from hatesift.encoders.sources import LargeFile
from hatesift.encoders.video.choose import Chooser
from hatesift.encoders.video.frames import Glances, Shown

cv2.setNumThreads(1)

# Without `file`, so that a playlist from the network cannot point at this machine's disk.
_NETWORK = "http,https,httpproxy,tls,tcp,udp,rtp,rtmp,rtmps,crypto"
_BLOCK_S = 0.25
_GAP_S = 1.0
_MARKS = 8192
# So far behind, a decoder leaves pictures out until it has caught up.
_BEHIND_S = 3.0


def follow(origin: Origin, request: Request, resume: Resume, stall_s: float) -> Iterator[StreamPiece]:
    """No message of FFmpeg's is passed on whole, since they quote the address."""
    if origin.descriptor is None and "://" not in origin.address and not origin.address.lower().endswith(".m3u8"):
        file = LargeFile(Path(origin.address))
        endless = request.limits.model_copy(update={"max_duration_s": float("inf"), "max_frames": 2**62})
        contents = yield from survey(file, endless)
        with open_container(file) as container:
            yield from _Connection(container, request, resume, bool(origin.live), contents.damaged).pieces()
        return
    try:
        container = _open(origin, stall_s)
    except (av.FFmpegError, OSError) as error:
        yield Closed(_cause(error), resume)
        return
    with container:
        hls = container.format.name == "hls"
        whole = bool(container.duration) or (not hls and (container.size or 0) > 0)
        live = origin.address.startswith("rtmp") or (origin.descriptor is None and not whole)
        if hls and whole and resume.since:
            yield Closed(None, resume, finished=True)
            return
        for piece in _Connection(container, request, resume, live if origin.live is None else origin.live).pieces():
            if isinstance(piece, Closed):
                piece.finished = not live
            yield piece


def _open(origin: Origin, stall_s: float) -> InputContainer:
    options = {"format_whitelist": FORMATS, "analyzeduration": "2000000"}
    if origin.descriptor is not None:
        options |= {"protocol_whitelist": "fd", "fd": str(origin.descriptor)}
        return av.open("fd:", container_options=options)
    remote = "://" in origin.address
    options |= {
        "format_whitelist": f"{FORMATS},live_flv,rtsp,hls,webvtt",
        "protocol_whitelist": _NETWORK if remote else "file,crypto",
        "rtsp_flags": "prefer_tcp",
        "seg_max_retry": "2",
        "tls_verify": "1",
        "ca_file": certifi.where(),
    }
    address = origin.address if remote else f"file:{origin.address}"
    return av.open(address, container_options=options, timeout=stall_s)


def _cause(error: av.FFmpegError | OSError) -> str:
    if isinstance(error, av.ExitError):
        return "It sent nothing for too long (stall_s)."
    return f"{error.strerror or type(error).__name__}."


class _Connection:
    def __init__(
        self, container: InputContainer, request: Request, resume: Resume, live: bool, damaged: bool = False
    ) -> None:
        self._container, self._resume, self._live, self._damaged = container, resume, live, damaged
        self._hls = container.format.name == "hls"
        self._streams = _wanted(container, request)
        self._sounds = {each.index: Sounds(_BLOCK_S) for each in self._streams if each.type == "audio"}
        self._pictures = {
            each.index: (Glances(each, request), Chooser(request, animation=False))
            for each in self._streams
            if isinstance(each, av.VideoStream)
        }
        self._marks, self._seen, self._overlaps = deque(resume.seen, _MARKS), set(resume.seen), False
        self._origin_s: float | None = None
        self._end_s, self._since = resume.end_s, resume.since
        self._behind_s = 0.0
        self._left_out: list[float] = []

    def pieces(self) -> Iterator[StreamPiece]:
        fault, told = None, time.monotonic()
        try:
            for packet in self._container.demux(*self._streams):
                started, before_s = time.monotonic(), self._end_s
                yield from self._take(packet)
                now = time.monotonic()
                self._behind_s = max(0, self._behind_s + now - started - (self._end_s - before_s))
                if now - told > 1:
                    told = now
                    yield None
        except (av.FFmpegError, OSError) as error:
            # An RTMP server that hangs up, as when a broadcast ends, shows as this error.
            fault = None if self._live and error.errno == errno.EIO else _cause(error)
        yield from self._announce_left_out()
        for index, sounds in self._sounds.items():
            yield from ((index, block) for block in sounds.finish())
        for index, (glances, _) in self._pictures.items():
            yield from self._chosen(index, glances.finish())
        stated_s = (self._container.duration or 0) / av.time_base if self._hls else 0
        if not self._live and self._origin_s is not None and (self._damaged or self._end_s < stated_s - _GAP_S):
            yield Missed("media", (self._end_s, max(self._end_s, stated_s)), CUT_OFF.note)
        yield Closed(fault, Resume(self._end_s, self._since, tuple(self._marks)), finished=True)

    def _take(self, packet: av.Packet) -> Iterator[StreamPiece]:
        assert packet.stream is not None
        if packet.size:
            if self._repeated(packet):
                self._decode(packet)  # Later frames may build on it.
                return
            time_s = float((packet.pts or 0) * packet.time_base)
            if self._origin_s is None:
                yield from self._begin(time_s)
            self._since = time.monotonic()
            if self._live and packet.stream.type == "video":
                if self._behind_s > _BEHIND_S or (self._left_out and not packet.is_keyframe):
                    self._left_out.append(time_s - (self._origin_s or 0))
                    self._end_s = max(self._end_s, self._left_out[-1])
                    return
                yield from self._announce_left_out()
        index, origin_s = packet.stream.index, self._origin_s or 0
        for frame in self._decode(packet) if self._origin_s is not None else ():
            if isinstance(frame, av.VideoFrame):
                glances = self._pictures[index][0]
                yield from self._chosen(index, glances.add(frame, origin_s))
                self._end_s = max(self._end_s, glances.time_s)
                continue
            sounds, time_s = self._sounds[index], (frame.time or 0) - origin_s
            if (self._live or self._hls) and sounds.end_s and time_s > sounds.end_s + _GAP_S:
                yield Missed("media", (sounds.end_s, time_s), "The source left this stretch out.")
            yield from ((index, block) for block in sounds.add(frame, time_s))
            self._end_s = max(self._end_s, sounds.end_s)

    def _repeated(self, packet: av.Packet) -> bool:
        """A playlist that is opened again starts a few segments back, with what has been judged already."""
        if not self._hls:
            return False
        mark = hash((packet.pts or 0, zlib.crc32(packet)))
        if mark in self._seen:
            self._overlaps = True
            return True
        self._marks.append(mark)
        return False

    def _begin(self, first_s: float) -> Iterator[StreamPiece]:
        """The stream's clock runs on through a drop, whatever the source's own does."""
        yield Connected(self._live)
        if self._resume.since is None:
            self._origin_s = (self._container.start_time or 0) / av.time_base
            return
        if not self._overlaps:
            self._end_s += time.monotonic() - self._resume.since
            yield Missed("media", (self._resume.end_s, self._end_s), "The source was down.")
        self._origin_s = first_s - self._end_s

    def _decode(self, packet: av.Packet) -> list:
        try:
            return packet.decode()
        except av.FFmpegError:
            self._damaged = True
            return []

    def _chosen(self, index: int, shown: Shown | None) -> Iterator[StreamPiece]:
        for piece in self._pictures[index][1].look(shown) if shown else ():
            if isinstance(piece, Picture):
                yield index, piece

    def _announce_left_out(self) -> Iterator[Missed]:
        if times := self._left_out:
            self._left_out = []
            yield Missed("frames", (min(times), max(times)), "The video comes faster than it decodes.", len(times))


def _wanted(container: InputContainer, request: Request) -> list[Stream]:
    kinds = ["audio"] * request.sound + ["video"] * request.pictures
    streams = [each for each in container.streams if each.type in kinds]
    streams = [each for each in streams if not each.disposition & Disposition.attached_pic]
    if container.format.name == "hls":
        streams = _best_variant(streams)
        for each in container.streams:
            each.discard = Discard.default if each in streams else Discard.all
    if not streams:
        raise InputError("The source holds no sound or picture that this model reads.")
    if not all(each.cctx for each in streams):
        raise InputError("One of the source's tracks is in a codec that we do not read.")
    if len(streams) > request.limits.max_tracks:
        raise InputError(f"The source is over the limit of {request.limits.max_tracks} tracks (limits.max_tracks).")
    return streams


def _best_variant(streams: list[Stream]) -> list[Stream]:
    """A playlist may offer the same picture and sound at several bit rates."""

    def rate(stream: Stream) -> int:
        return int(stream.metadata.get("variant_bitrate", 0))

    best = {kind: max((rate(each) for each in streams if each.type == kind), default=0) for kind in ("audio", "video")}
    return [each for each in streams if rate(each) in (0, best[each.type])]
