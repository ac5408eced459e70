"""Makes a row of numbers of a wording: TF-IDF of words and characters, the mean word vector, and topics."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import normalize

from hatesift.core.reading import Part, Passage
from hatesift.core.sections.classical import ClassicalSettings
from hatesift.core.sections.fusion import ExtrasSettings
from hatesift.fusion.extras import Extras, Fitted

Counted = Literal["words", "characters"]
COUNTED: tuple[Counted, ...] = ("words", "characters")


class Terms(BaseModel):
    """What was learned from the training split, besides arrays. Each list is in the order of its array."""

    stop_words: list[str] = Field(default_factory=list)
    words: list[str] = Field(default_factory=list)
    characters: list[str] = Field(default_factory=list)
    vectors: list[str] = Field(default_factory=list)
    topics: Fitted = Field(default_factory=Fitted)


def tf_idf(settings: ClassicalSettings, kind: Counted, **options: Any) -> Any:
    return TfidfVectorizer(
        analyzer="word" if kind == "words" else "char_wb",
        token_pattern=r"\S+" if kind == "words" else None,
        ngram_range=tuple(getattr(settings, kind)),
        lowercase=False,
        binary=settings.count == "once",
        sublinear_tf=settings.count == "log",
        dtype=np.float32,
        **options,
    )


class Features:
    def __init__(self, settings: ClassicalSettings, terms: Terms, arrays: Mapping[str, np.ndarray]) -> None:
        """`arrays` holds the IDF of `words` and of `characters`, and the `vectors`."""
        self._settings, self._terms, self._counters = settings, terms, []
        for kind in (each for each in COUNTED if getattr(settings, each)):
            self._counters.append(tf_idf(settings, kind, vocabulary=getattr(terms, kind)))
            self._counters[-1].idf_ = arrays[kind]
        if settings.vectors:
            self._known = CountVectorizer(analyzer=str.split, vocabulary=terms.vectors, dtype=np.float32).fit([])
            self._vectors = arrays["vectors"].astype(np.float32)
        self._topics = Extras(ExtrasSettings(topics=settings.topics), terms.topics)

    def __call__(self, wordings: Sequence[str], counted: Sequence[Any] | None = None) -> Any:
        """A sparse [wordings, features]. `counted` spares the work of TF-IDF, where fitting has just done it."""
        blocks = list(counted or (counter.transform(wordings) for counter in self._counters))
        if self._settings.vectors:
            mean = normalize(self._known.transform(wordings) @ self._vectors)
            # Naive Bayes takes no negative numbers, so each sign gets its own columns.
            signs = [mean.clip(min=0), (-mean).clip(min=0)] if self._settings.estimator == "naive_bayes" else [mean]
            blocks += map(sparse.csr_matrix, signs)
        if self._settings.topics:
            readings = [[Part("text", passages=[Passage("caption", wording)])] for wording in wordings]
            blocks.append(sparse.csr_matrix(self._topics.vectors(readings)))
        return sparse.hstack(blocks, format="csr", dtype=np.float32)
