"""Tells by its content what a file is, and decodes it. This runs in the child process."""

import io
import time
from collections.abc import Iterator

import cv2

from hatesift.core.errors import InputError
from hatesift.encoders.image.pictures import is_animation, open_picture, still
from hatesift.encoders.pieces import Damage, Piece, Request, TrackEnd
from hatesift.encoders.sources import Loaded, opened

cv2.setNumThreads(1)


def decode(loaded: Loaded, request: Request) -> Iterator[Piece]:
    """The file's pieces, less repeated notes and most of the signs of life."""
    notes: set[str] = set()
    sent = time.monotonic()
    for piece in _pieces(loaded, request):
        if isinstance(piece, Damage) and piece.note in notes:
            piece = None
        elif isinstance(piece, Damage):
            notes.add(piece.note)
        if piece is not None or time.monotonic() - sent > request.limits.stall_s / 10:
            yield piece
            sent = time.monotonic()


def _pieces(loaded: Loaded, request: Request) -> Iterator[Piece]:
    if not loaded:
        raise InputError("The file is empty.")
    with opened(loaded) as file:
        if (image := open_picture(file, request.limits)) is None:
            yield from _recording(loaded, request)
        elif request.pictures and is_animation(image):
            from hatesift.encoders.video.choose import choose
            from hatesift.encoders.video.frames import animation_frames

            yield from choose(animation_frames(image, request), request, animation=True)
        elif request.pictures:
            yield from still(file, request.limits)
            yield TrackEnd(0)


def _recording(loaded: Loaded, request: Request) -> Iterator[Piece]:
    # Those who send only pictures never pay for importing FFmpeg.
    from hatesift.encoders.audio.tracks import sound
    from hatesift.encoders.container import CUT_OFF, survey
    from hatesift.encoders.video.choose import choose
    from hatesift.encoders.video.frames import video_frames

    contents = yield from survey(loaded, request.limits)
    if not (contents.sound or contents.video):
        raise InputError("The file holds no sound and no picture.")
    if contents.damaged:
        yield CUT_OFF
    tracks = [sound(loaded, track, contents.start_s, request.limits) for track in contents.sound if request.sound]
    for track in contents.video if request.pictures else ():
        tracks.append(choose(video_frames(loaded, contents, track, request), request, animation=False))
    for pieces in tracks:
        last: Piece = None
        for last in pieces:
            yield last
        if not isinstance(last, TrackEnd):
            yield Damage("One track could not be decoded.")
    for art in contents.cover_art if request.pictures and request.cover_art else ():
        try:
            yield from still(io.BytesIO(art), request.limits)
            yield TrackEnd(0)
        except OSError, SyntaxError, ValueError:
            yield Damage("The cover art could not be decoded.")
