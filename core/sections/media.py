"""How pictures, sound and video are read and encoded."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from hatesift.core.sections.classes import names_a_class
from hatesift.core.settings import Backbone, Precision, Settings

AudioFeature = Literal["mel", "mfcc", "chroma", "energy", "zero_crossings", "contrast"]
# The section of a recipe that switches each sense on.
SECTION_OF = {"pixels": "image", "tone": "audio", "frames": "video"}


class PixelSettings(Backbone):
    backbone: str = "google/siglip2-base-patch16-224"
    precision: Precision = "int8"


class ImageSettings(PixelSettings):
    # A picture is a grid of this many regions a side, each with a vector. At 1, it is the backbone's own summary.
    grid: Annotated[int, Field(ge=1, le=7)] = 1
    top: Annotated[str, names_a_class("image")] = "linear"


class VideoSettings(PixelSettings):
    every_s: PositiveFloat = 2.0
    top: Annotated[str, names_a_class("video")] = "conv"


class AudioBackbone(Backbone):
    """A frozen speech encoder of the Whisper or wav2vec 2.0 family."""

    backbone: str = "openai/whisper-base"
    # The states after this many layers. All by default.
    layers: NonNegativeInt | None = None
    precision: Precision = "int8"


class AudioSettings(Settings):
    features: list[AudioFeature] = Field(["mel", "mfcc"], min_length=1)
    mels: PositiveInt = 64
    mfccs: PositiveInt = 20
    # In place of `features`.
    encoder: AudioBackbone | None = None
    top: Annotated[str, names_a_class("audio")] = "cnn"


class WritingSettings(Settings):
    # Tesseract's names for languages whose scripts the default engine lacks. Used where installed.
    tesseract: list[str] = Field(default_factory=lambda: ["amh"])


class SpeechSettings(Backbone):
    backbone: str = "openai/whisper-base"
    denoise: bool = False
