"""Tells by its content what a file is, and decodes it. This runs in the child process."""

from collections.abc import Iterator

from hatesift.core.errors import InputError
from hatesift.encoders.image.pictures import open_picture, still
from hatesift.encoders.pieces import Piece, Request
from hatesift.encoders.sources import Loaded, opened


def decode(loaded: Loaded, request: Request) -> Iterator[Piece]:
    with opened(loaded) as file:
        if open_picture(file, request.limits) is None:
            raise InputError("The file is not a picture in a format that we read.")
        yield from still(file, request.limits)
