"""A recipe: all that decides how a model reads, learns and judges. docs/recipes.md explains each key."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from hatesift.core.errors import unknown
from hatesift.core.limits import Limits
from hatesift.core.plugins import is_plugin
from hatesift.core.post import Modality
from hatesift.core.reading import CHANNELS_OF, Channel
from hatesift.core.sections.classical import ClassicalSettings
from hatesift.core.sections.fusion import ExtrasSettings, FusionSettings
from hatesift.core.sections.media import AudioSettings, ImageSettings, SpeechSettings, VideoSettings, WritingSettings
from hatesift.core.sections.policy import Gates, PolicySettings
from hatesift.core.sections.text import TextSettings
from hatesift.core.sections.training import DataSource, TrainSettings, VoteSettings
from hatesift.core.sections.tuning import TuneSettings
from hatesift.core.settings import Backbone, Settings
from hatesift.core.tasks import Task


class Recipe(Settings):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")] = "model"
    description: str = ""
    data: list[DataSource] = Field(default_factory=list)
    tasks: Annotated[dict[str, Task], Field(min_length=1)] = Field(default_factory=lambda: {"label": Task()})
    writing: WritingSettings | None = Field(default_factory=WritingSettings)
    speech: SpeechSettings | None = Field(default_factory=SpeechSettings)
    text: TextSettings | None = Field(default_factory=TextSettings)
    image: ImageSettings | None = None
    audio: AudioSettings | None = None
    video: VideoSettings | None = None
    extras: ExtrasSettings = Field(default_factory=ExtrasSettings)
    fusion: FusionSettings = Field(default_factory=FusionSettings)
    # Either of these takes the neural network's place.
    classical: ClassicalSettings | None = None
    vote: VoteSettings | None = None
    train: TrainSettings = Field(default_factory=TrainSettings)
    tune: TuneSettings = Field(default_factory=TuneSettings)
    policy: PolicySettings = Field(default_factory=PolicySettings)
    gates: Gates = Field(default_factory=Gates)
    limits: Limits = Field(default_factory=Limits)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        senses = self.image or self.audio or self.video
        extras = self.extras.context or self.extras.has_vector
        if not (self.text or senses):
            raise ValueError("switch on at least one of text, image, audio and video")
        if self.fusion.kind == "apart" and (senses or extras):
            raise ValueError("fusion.kind 'apart' judges words only: use 'attention' with media encoders or extras")
        if self.classical and (senses or extras or not self.text):
            raise ValueError("a classical model judges words only: switch off image, audio, video and extras")
        if not self.text and (self.extras.context or self.extras.topics or self.extras.reading("words")):
            raise ValueError("extras.context, topics and signals that read words need `text`")
        if self.fusion.kind == "early" and (not self.text or self.text.top != "tokens" or self.text.vectors):
            raise ValueError("fusion.kind 'early' needs a text backbone, with text.top 'tokens'")
        for source in self.data:
            for name in source.labels or ():
                if name not in self.tasks:
                    raise unknown("task", name, self.tasks)
        return self

    def settings_of(self, channel: Channel) -> Settings | None:
        """The section that decides what a channel holds. None when the model does not use that channel."""
        if channel in ("seen", "heard"):
            return self.extras.reading("pictures" if channel == "seen" else "sounds")
        words = {"caption": self.text, "writing": self.text and self.writing, "speech": self.text and self.speech}
        return {**words, "pixels": self.image, "tone": self.audio, "frames": self.video}[channel]

    def channels(self, modality: Modality) -> list[Channel]:
        return [channel for channel in CHANNELS_OF[modality] if self.settings_of(channel)]

    @property
    def neural(self) -> bool:
        return not self.classical and not self.vote

    @property
    def cached_text(self) -> TextSettings | None:
        """The text encoder, if its vectors are computed once, with the other frozen features."""
        return self.text if self.neural and self.text and not self.text.learns else None

    @property
    def trained_text(self) -> TextSettings | None:
        """The text encoder, if it runs inside the training loop."""
        return self.text if self.neural and self.text and self.text.learns else None

    def backbones(self) -> list[Backbone]:
        """Each pretrained model that this one uses."""
        text = self.text if self.neural and self.text and not self.text.vectors else None
        used = (text, self.text and self.speech, self.image, self.video, self.audio and self.audio.encoder)
        return [each for each in (*used, *self.extras.signals) if each]

    def plugins(self) -> list[str]:
        tops = [section.top for section in (self.text, self.image, self.audio, self.video) if section]
        return [name for name in (*tops, self.fusion.kind) if is_plugin(name)]
