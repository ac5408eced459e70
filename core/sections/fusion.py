"""How streams are fused, and what a model may know of a post besides its content."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from hatesift.core.reading import Stream
from hatesift.core.sections.classes import names_a_class
from hatesift.core.settings import Backbone, Settings, Share


class FusionSettings(Settings):
    # `apart` judges each passage alone, which suits a model that was trained on typed text only.
    kind: Annotated[str, names_a_class("fusion")] = "attention"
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


class SignalModel(Backbone):
    """A Hugging Face classifier or detector whose scores the model learns from."""

    reads: Literal["words", "pictures", "sounds"] = "words"
    # From -1 to 1 by label, for `disagreement`. Usual names of sentiments and emotions need none.
    valence: dict[str, Annotated[float, Field(ge=-1, le=1)]] = Field(default_factory=dict)


class SignalModels(Settings):
    """Those that read one kind of thing."""

    models: list[SignalModel]


class AuthorSettings(Settings):
    """The metadata columns that say who posted, and when."""

    column: str = "author"
    time: str = "time"


class ExtrasSettings(Settings):
    # How many of the earlier messages in `context` are read.
    context: NonNegativeInt = 0
    metadata: list[str] = Field(default_factory=list)
    author: AuthorSettings | None = None
    topics: NonNegativeInt = 0
    signals: list[SignalModel] = Field(default_factory=list)
    # How far the sentiment of the words is from the emotion of the voice.
    disagreement: bool = False

    @model_validator(mode="after")
    def _two_to_disagree(self) -> Self:
        if self.disagreement and not (self.reading("words") and self.reading("sounds")):
            raise ValueError("disagreement needs a signal that reads words and one that reads sounds")
        return self

    def reading(self, kind: str) -> SignalModels | None:
        models = [model for model in self.signals if model.reads == kind]
        return SignalModels(models=models) if models else None

    @property
    def columns(self) -> list[str]:
        return [*self.metadata, *((self.author.column, self.author.time) if self.author else ())]

    @property
    def has_vector(self) -> bool:
        return bool(self.columns or self.topics or self.signals)
