import numpy as np
import pytest
from media_inputs import (
    MARKER,
    PICTURES,
    animation,
    cut,
    pixel_bomb,
    saved,
    tall_screenshot,
    turned_by_exif,
    written,
)
from PIL import Image, ImageDraw, ImageFont

from hatesift.encoders.image.tesseract import Tesseract

AMHARIC = "ሐምራዊ ትራክተር በመንገድ ላይ ነው"


def middle(line):
    left, top, right, bottom = line.box
    return (left + right) / 2, (top + bottom) / 2


def font(name, px=40):
    try:
        return ImageFont.truetype(name, px)
    except OSError:
        pytest.skip(f"{name} is not installed")


def with_captions(*captions, size=(900, 400)):
    image = Image.new("RGB", size, "white")
    for at, text in captions:
        ImageDraw.Draw(image).text(at, text, "black", ImageFont.load_default(32))
    return image


@pytest.mark.parametrize("kind", PICTURES)
def test_every_kind_of_picture_reads_like_a_plain_upright_one(reader, kind):
    part = reader.read("image", PICTURES[kind](MARKER))

    assert (part.status, part.channels, part.text) == ("checked", ["writing"], MARKER)
    assert middle(part.passages[0].lines[0]) == pytest.approx((240, 84), abs=8)


def test_a_misleading_name_does_not_matter(reader, tmp_path):
    (tmp_path / "a.png").write_bytes(saved(written(), "JPEG"))
    assert reader.read("image", str(tmp_path / "a.png")).text == MARKER


def test_white_and_black_writing_on_one_transparent_picture(reader):
    image = written("green field", mode="RGBA", ink="white", paper=(0, 0, 0, 0), at=(240, 110))
    image.alpha_composite(written(mode="RGBA", paper=(0, 0, 0, 0), at=(240, 50)))
    assert reader.read("image", saved(image)).text == f"{MARKER} green field"


def test_boxes_of_a_large_turned_photo_are_in_displayed_pixels(reader):
    part = reader.read("image", turned_by_exif(written(size=(4000, 3000), px=200, at=(2800, 700))))

    assert part.text == MARKER
    assert middle(part.passages[0].lines[0]) == pytest.approx((2800, 720), abs=40)


def test_a_tall_screenshot_keeps_each_line_once(reader):
    (found,) = reader.read("image", tall_screenshot()).passages
    (line,) = (line for line in found.lines if found.text[slice(*line.span)] == MARKER)

    assert found.text.count("Good morning") == 8
    assert middle(line) == pytest.approx((360, 6144), abs=10)


@pytest.mark.parametrize(
    "image", [written(size=(1920, 1080), px=13), written().rotate(180), written().rotate(90, expand=True)]
)
def test_small_or_turned_writing_is_read(reader, image):
    assert reader.read("image", saved(image)).text == MARKER


def test_each_panel_is_read_before_the_next(reader):
    panels = [((30, 40), "the purple"), ((30, 78), "tractor goes"), ((520, 40), "to a green"), ((520, 78), "field")]
    (found,) = reader.read("image", saved(with_captions(*panels))).passages

    assert found.text == "the purple tractor goes to a green field"
    assert [found.text[slice(*line.span)] for line in found.lines] == [text for _, text in panels]


@pytest.mark.parametrize("size", [(300, 200), (1, 1), (1, 3000), (3000, 2)])
def test_a_picture_without_writing_is_checked_and_empty(reader, size):
    noise = np.random.default_rng(0).integers(0, 255, (6, 8, 3), np.uint8)
    part = reader.read("image", saved(Image.fromarray(noise).resize(size)))
    assert (part.status, part.channels, part.passages) == ("checked", ["writing"], [])


@pytest.mark.parametrize("format", ["GIF", "WEBP", "PNG"])
def test_writing_on_one_frame_of_an_animation_is_found_with_its_time(reader, format):
    part = reader.read("image", animation(format=format))

    assert (part.status, part.text) == ("checked", MARKER)
    assert part.passages[0].lines[0].time_s == (1.7, 1.8)


def test_what_remains_of_a_cut_picture_or_animation_is_read(reader):
    image = written(size=(480, 400), at=(240, 50))
    image.paste(Image.effect_noise((480, 250), 20), (0, 150))
    for data in (saved(image, "JPEG"), saved(image), animation(only_on=2)):
        part = reader.read("image", cut(data, 0.8))
        assert (part.status, part.text) == ("partial", MARKER)


@pytest.mark.parametrize("text", ["фиолетовый трактор на дороге", "جرار أرجواني على الطريق", f"{MARKER} фиолетовый"])
def test_a_script_that_the_reader_lacks_is_partial(reader, text):
    part = reader.read("image", saved(written(text, (800, 200), font=font("DejaVuSans.ttf"))))

    assert part.status == "partial"
    assert "Tesseract" in part.note


def test_a_tiny_unreadable_watermark_leaves_a_meme_checked(reader):
    image = written(size=(600, 500), px=60)
    ImageDraw.Draw(image).text((420, 480), "фиолетовый трактор", "grey", font("DejaVuSans.ttf", 11))
    part = reader.read("image", saved(image))
    assert (part.status, part.text) == ("checked", MARKER)


def test_amharic_is_read_by_tesseract(reader):
    if not Tesseract(["amh"], 30).languages:
        pytest.skip("Tesseract's Amharic is not installed")
    part = reader.read("image", saved(written(AMHARIC, (800, 200), font=font("NotoSansEthiopic-Regular.ttf"))))
    assert (part.status, part.text) == ("checked", AMHARIC)


def test_without_tesseract_the_note_says_how_to_install_it(reader_with, monkeypatch):
    data = saved(written(AMHARIC, (800, 200), font=font("NotoSansEthiopic-Regular.ttf")))
    monkeypatch.setenv("PATH", "")
    part = reader_with().read("image", data)

    assert part.status == "partial"
    assert "apt install tesseract-ocr-amh" in part.note


def test_a_billion_pixels_are_refused(reader):
    part = reader.read("image", pixel_bomb())

    assert part.status == "failed"
    assert "limits.max_pixels" in part.note
