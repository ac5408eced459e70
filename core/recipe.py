"""A recipe: all that decides how a model reads, learns and judges. docs/recipes.md explains each key."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from hatesift.core.errors import unknown
from hatesift.core.limits import Limits
from hatesift.core.post import Modality
from hatesift.core.reading import CHANNELS_OF, Channel, Stream
from hatesift.core.tasks import Task

Share = Annotated[float, Field(ge=0, le=1)]
# From fastest to most exact. `mixed` keeps in float the matrices whose inputs have outliers.
Precision = Literal["int8", "mixed", "fp32"]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise unknown("key", key, cls.model_fields)
        return values


class Backbone(Settings):
    """A Hugging Face model, by name or folder. Training pins the revision."""

    backbone: str
    revision: str | None = None


class TextSettings(Backbone):
    backbone: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    tuning: Literal["frozen", "lora", "full"] = "frozen"
    # The backbone's layers to keep, counted from 0. All by default.
    layers: list[NonNegativeInt] | None = None
    lora_rank: PositiveInt = 16
    # In place of the backbone's own. At 0, a step on a CPU takes about a fifth less time.
    dropout: Share | None = None
    # Word embeddings stay frozen, except those of these Unicode scripts, for a backbone that knows them poorly.
    tuned_scripts: list[Annotated[str, Field(pattern=r"^[A-Za-z_]+$")]] = Field(default_factory=list)
    window_tokens: Annotated[int, Field(ge=16)] = 96
    # Learn which words carry the label from the `rationale` column.
    rationales: bool = False
    # Text that is clearly in another language is `partial`. None: no language is turned away.
    languages: list[str] | None = None
    precision: Precision = "int8"


class ImageSettings(Backbone):
    backbone: str = "google/siglip2-base-patch16-224"
    precision: Precision = "int8"


class AudioSettings(Settings):
    mels: PositiveInt = 64
    mfccs: PositiveInt = 20


class VideoSettings(ImageSettings):
    every_s: PositiveFloat = 2.0


class WritingSettings(Settings):
    # Tesseract's names for languages whose scripts the default engine lacks. Used where installed.
    tesseract: list[str] = Field(default_factory=lambda: ["amh"])


class SpeechSettings(Backbone):
    backbone: str = "openai/whisper-base"
    denoise: bool = False


class FusionSettings(Settings):
    # `apart` judges each passage alone, which suits a model that was trained on typed text only.
    kind: Literal["attention", "apart"] = "attention"
    dim: PositiveInt = 128
    layers: PositiveInt = 1
    heads: PositiveInt = 4
    dropout: Share = 0.1
    modality_dropout: Share = 0.15
    # How much say a stream starts with, beside the others' 1. A low one keeps a weak stream from crowding out a strong.
    weights: dict[Stream, PositiveFloat] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        if self.dim % self.heads:
            raise ValueError(f"dim ({self.dim}) must be a multiple of heads ({self.heads})")
        return self


class AugmentSettings(Settings):
    """The share of training texts that each change is made to."""

    typos: Share = 0.0
    transcript: Share = 0.0
    padding: Share = 0.0


class TeacherSettings(Settings):
    model: str
    # The teacher's share of a target that has a label. Where there is no label, it has all.
    share: Share = 0.5


class TrainSettings(Settings):
    epochs: PositiveInt = 20
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 1e-3
    backbone_learning_rate: PositiveFloat = 1e-4
    weight_decay: Annotated[float, Field(ge=0)] = 0.01
    warmup: Share = 0.06
    patience: PositiveInt = 4
    seed: NonNegativeInt = 0
    workers: PositiveInt = 1
    # For each worker. By default, workers that tune a text encoder share the machine's cores.
    threads: PositiveInt | None = None
    validation_share: Share = 0.1
    test_share: Share = 0.1
    start_from: str | None = None
    teacher: TeacherSettings | None = None
    augment: AugmentSettings = Field(default_factory=AugmentSettings)


class Range(Settings):
    low: int | float
    high: int | float
    log: bool = False


class TuneSettings(Settings):
    trials: PositiveInt = 20
    parallel: PositiveInt | None = None
    # Dotted recipe keys, each with a range or a list of choices.
    space: dict[str, Range | list[Any]] = Field(
        default_factory=lambda: dict[str, Range | list[Any]](
            {
                "train.learning_rate": Range(low=1e-4, high=5e-3, log=True),
                "fusion.dropout": Range(low=0.0, high=0.5),
                "fusion.modality_dropout": Range(low=0.0, high=0.4),
            }
        )
    )


class PolicySettings(Settings):
    """The shares of harmless validation posts that may be flagged, and that may reach review or worse."""

    flag_false_alarms: Share = 0.02
    review_false_alarms: Share = 0.1


class Gates(Settings):
    """What a candidate must meet for `hatesift promote` to give it an alias."""

    metric: Literal["macro_f1", "auroc", "accuracy"] = "macro_f1"
    at_least: Share = 0.0
    max_drop: Share = 0.005
    max_group_false_alarms: Share = 1.0
    max_group_false_alarm_rise: Share = 0.02


class LabelRule(Settings):
    """Where a task's label comes from: a column, with its values translated by `map`, or one fixed `value`."""

    column: str | None = None
    map: dict[Any, Any] | None = None
    value: Any = None


class DataSource(Settings):
    """A table by `path`, or a public set by name."""

    path: str | None = None
    set: str | None = None
    # Our name for a column -> the table's name for it.
    columns: dict[str, str] = Field(default_factory=dict)
    # By task. Without it, each task reads the column of its own name.
    labels: dict[str, LabelRule] | None = None
    # The table's split -> ours. Rows of other splits are left out.
    splits: dict[str, Literal["train", "validation", "test"]] | None = None
    # The share of its training rows that each epoch draws.
    share: Annotated[float, Field(gt=0, le=1)] = 1.0

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.path is None) == (self.set is None):
            raise ValueError("give either path or set")
        return self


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
    fusion: FusionSettings = Field(default_factory=FusionSettings)
    train: TrainSettings = Field(default_factory=TrainSettings)
    tune: TuneSettings = Field(default_factory=TuneSettings)
    policy: PolicySettings = Field(default_factory=PolicySettings)
    gates: Gates = Field(default_factory=Gates)
    limits: Limits = Field(default_factory=Limits)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not (self.text or self.image or self.audio or self.video):
            raise ValueError("switch on at least one of text, image, audio and video")
        if self.fusion.kind == "apart" and (self.image or self.audio or self.video):
            raise ValueError("fusion.kind 'apart' judges words only: use 'attention' with image, audio or video")
        for source in self.data:
            for name in source.labels or ():
                if name not in self.tasks:
                    raise unknown("task", name, self.tasks)
        return self

    def settings_of(self, channel: Channel) -> Settings | None:
        """The section that decides what a channel holds. None when the model does not use that channel."""
        words = {"caption": self.text, "writing": self.text and self.writing, "speech": self.text and self.speech}
        return {**words, "pixels": self.image, "tone": self.audio, "frames": self.video}[channel]

    def channels(self, modality: Modality) -> list[Channel]:
        return [channel for channel in CHANNELS_OF[modality] if self.settings_of(channel)]
