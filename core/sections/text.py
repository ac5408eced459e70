"""How words are encoded."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from hatesift.core.sections.classes import names_a_class
from hatesift.core.settings import Backbone, Precision, Settings, Share


class VectorSettings(Settings):
    """Word vectors: read from a GloVe, fastText or Word2Vec `file`, or else trained on the training split."""

    kind: Literal["word2vec", "fasttext"] = "word2vec"
    file: str | None = None
    dim: PositiveInt = 100
    epochs: PositiveInt = 15
    most_words: PositiveInt = 100_000


class NarrowSettings(Settings):
    """How many attention heads and feed-forward units each of the backbone's layers keeps."""

    heads: PositiveInt
    units: PositiveInt


class TextSettings(Backbone):
    backbone: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    # In place of the backbone.
    vectors: VectorSettings | None = None
    tuning: Literal["frozen", "lora", "full"] = "frozen"
    # The backbone's layers to keep, counted from 0. All by default.
    layers: list[NonNegativeInt] | None = None
    narrow: NarrowSettings | None = None
    # What makes a window's vector of its tokens' states. `tokens` hands them all to the fusion.
    top: Annotated[str, names_a_class("text")] = "pool"
    units: PositiveInt = 128
    lora_rank: PositiveInt = 16
    # In place of the backbone's own. At 0, a step on a CPU takes about a fifth less time.
    dropout: Share | None = None
    # Word embeddings stay frozen, except those of these Unicode scripts, for a backbone that knows them poorly.
    tuned_scripts: list[Annotated[str, Field(pattern=r"^[A-Za-z_]+$")]] = Field(default_factory=list)
    # Gives Ethiopic letters that sound alike one spelling, and Ethiopic punctuation its Latin form.
    ethiopic: bool = False
    window_tokens: Annotated[int, Field(ge=16)] = 96
    # Learn which words carry the label from the `rationale` column.
    rationales: bool = False
    # Text that is clearly in another language is `partial`. None: no language is turned away.
    languages: list[str] | None = None
    precision: Precision = "int8"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.narrow and (self.tuning != "full" or self.vectors):
            raise ValueError("narrow needs a backbone, and tuning 'full'")
        if self.vectors and (self.tuning == "lora" or self.layers is not None or self.tuned_scripts):
            raise ValueError("lora, layers and tuned_scripts are for a backbone, and `vectors` takes its place")
        return self

    @property
    def learns(self) -> bool:
        """False when no weight under a window's vector is trained, so that the vector can be cached."""
        return self.tuning != "frozen" or self.top not in ("pool", "tokens") or self.vectors is not None
