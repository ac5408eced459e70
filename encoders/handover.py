"""A media item on its way from a node with cores, which decodes it and reads its writing, to a node with a GPU."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass, field, replace

from hatesift.core.post import Item, Media
from hatesift.core.reading import Channel, Part
from hatesift.encoders.channels import SIGHTS
from hatesift.encoders.pieces import Picture, Piece, Sound


@dataclass(slots=True)
class Decoded:
    part: Part
    channels: list[Channel]
    pieces: list[Piece] = field(default_factory=list)
    size: int = 0
    content: str = ""  # Its hash, for a cache.

    def keeping(self, pieces: Iterable[Piece], side: tuple[int, int] | None, room: int) -> Generator[Piece]:
        """Passes the pieces on, and keeps what encoders need, with pictures at `side`. Ends early past `room` bytes."""
        for piece in pieces:
            yield piece
            if isinstance(piece, Picture):
                if not (piece.for_encoder and set(SIGHTS) & set(self.channels)):
                    continue
                piece = _shrunk(piece, side) if side else piece
                self.size += piece.rgb.nbytes
            elif isinstance(piece, Sound):
                self.size += piece.samples.nbytes
            self.pieces.append(piece)
            if self.size > room:
                return


# What has been decoded of some posts' media. The next node decodes what is missing for itself.
Ahead = dict[tuple[Media, Item], Decoded]


def _shrunk(picture: Picture, side: tuple[int, int]) -> Picture:
    from PIL import Image

    from hatesift.encoders.image.pixels import squeezed

    return replace(picture, rgb=squeezed(Image.fromarray(picture.rgb), side))
