"""Decodes pictures and animations with Pillow into what a viewer would see."""

from collections.abc import Iterator
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from hatesift.core.limits import Limits
from hatesift.encoders.pieces import Damage, Picture, Piece, check_pixels, too_many_pixels

# Pillow knows more, but some of the rest run other programs or are told from noise only by guessing.
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "HEIF", "BMP", "TIFF", "ICO", "JPEG2000", "PPM", "QOI")
# The short side is capped, not the long one, so that a tall screenshot stays legible.
_SHORT_SIDE = 1600
_LONG_SIDE = 32_000  # OpenCV's limit.
_AREA = 48_000_000
_BACKGROUNDS = (255, 0, 128)

register_heif_opener(thumbnails=False)


def open_picture(file: BinaryIO, limits: Limits) -> Image.Image | None:
    """Reads the header only. None when the file is not a picture."""
    # Pillow's own check also covers a picture inside another, as in an icon.
    Image.MAX_IMAGE_PIXELS = limits.max_pixels
    try:
        image = Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        return None
    except Image.DecompressionBombError:
        raise too_many_pixels(limits) from None
    check_pixels(*image.size, limits)
    return image


def is_animation(image: Image.Image) -> bool:
    # The further pictures in a camera's JPEG are previews and depth maps, which no viewer shows.
    return image.format != "MPO" and getattr(image, "is_animated", False)


def still(file: BinaryIO, limits: Limits) -> Iterator[Piece]:
    """The picture, or as much of it as a damaged file holds."""
    try:
        picture = _first_picture(file, limits)
    except OSError, SyntaxError:
        ImageFile.LOAD_TRUNCATED_IMAGES = True
        try:
            picture = _first_picture(file, limits)
        finally:
            ImageFile.LOAD_TRUNCATED_IMAGES = False
        yield Damage("The picture is cut off or damaged: only what remains was read.")
    yield picture
    if max(picture.displayed) > 2 * _LONG_SIDE:
        yield Damage(f"The picture is over {2 * _LONG_SIDE:,} pixels long: small writing may be missed.")


def _first_picture(file: BinaryIO, limits: Limits) -> Picture:
    image = open_picture(file, limits)
    if image is None:
        raise OSError("not a picture")
    return as_seen(image)


def working_size(width: int, height: int, short_side: int = _SHORT_SIDE) -> tuple[int, int]:
    scale = min(1, short_side / min(width, height), _LONG_SIDE / max(width, height), (_AREA / (width * height)) ** 0.5)
    return max(1, round(width * scale)), max(1, round(height * scale))


def as_seen(image: Image.Image) -> Picture:
    """The image's current frame, upright and on a background that hides none of it."""
    displayed = image.size
    image.draft(None, working_size(*displayed))  # JPEG can shrink while it decodes.
    image.load()
    if image.format not in ("JPEG", "MPO"):
        displayed = image.size  # Loading has turned a TIFF upright.
    turn = image.getexif().get(ExifTags.Base.Orientation, 1)
    size = working_size(*displayed)
    image = _eight_bit(image)
    if image.size != size:
        image = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=2)
    if turn in range(2, 9):
        # A bare copy, so that a fault elsewhere in the metadata cannot get in the way.
        image = Image.fromarray(np.asarray(image))
        image.getexif()[ExifTags.Base.Orientation] = turn
        ImageOps.exif_transpose(image, in_place=True)
        displayed = displayed[::-1] if turn >= 5 else displayed
    return Picture(np.asarray(_opaque(image) if image.mode == "RGBA" else image.convert("RGB")), displayed)


def _eight_bit(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow would clip these to white.
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        return Image.fromarray(cv2.normalize(values, values, 0, 255, cv2.NORM_MINMAX).astype(np.uint8))
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _opaque(image: Image.Image) -> Image.Image:
    """Lays the picture on white, black or grey: whichever differs most from the ink that borders on transparency."""
    alpha = np.asarray(image.getchannel("A"))
    border = (alpha > 0) & (cv2.erode(alpha, np.ones((3, 3), np.uint8)) < 255)
    ink = np.asarray(image.convert("L"))[border].astype(np.int16)
    level = min(_BACKGROUNDS, key=lambda level: np.count_nonzero(np.abs(ink - level) < 60))
    background = Image.new("RGB", image.size, (level,) * 3)
    background.paste(image, mask=image)
    return background
