"""A scikit-learn pipeline over words, in place of the neural network."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, NonNegativeInt, PositiveInt, model_validator

from hatesift.core.sections.text import VectorSettings
from hatesift.core.settings import Settings


def _in_order(lengths: list[int]) -> list[int]:
    if len(lengths) != 2 or not 1 <= lengths[0] <= lengths[1] <= 8:
        raise ValueError("give the shortest and the longest n-gram, between 1 and 8, as in [1, 2]")
    return lengths


Lengths = Annotated[list[int], AfterValidator(_in_order)]
Estimator = Literal["logistic", "naive_bayes", "random_forest", "svm", "sgd", "adaboost", "lightgbm"]


class SelectionSettings(Settings):
    kind: Literal["rfe", "mrmr"] = "rfe"
    keep: PositiveInt = 2000


class ClassicalSettings(Settings):
    # TF-IDF over n-grams of these lengths.
    words: Lengths | None = Field(default_factory=lambda: [1, 2])
    characters: Lengths | None = Field(default_factory=lambda: [2, 5])
    # At `once`, saying a harmless sentence over and over outweighs nothing.
    count: Literal["once", "log", "raw"] = "once"
    most_terms: PositiveInt = 200_000
    # The mean of the words' vectors.
    vectors: VectorSettings | None = None
    topics: NonNegativeInt = 0
    stop_words: Literal["english"] | list[str] | None = None
    # The code of the language whose lemmas replace words.
    lemmas: str | None = None
    punctuation: bool = True
    window_words: Annotated[int, Field(ge=8)] = 64
    selection: SelectionSettings | None = None
    estimator: Estimator = "logistic"
    # The estimator's own, by scikit-learn's names.
    parameters: dict[str, JsonValue] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_features(self) -> Self:
        if not (self.words or self.characters or self.vectors or self.topics):
            raise ValueError("switch on at least one of words, characters, vectors and topics")
        return self
