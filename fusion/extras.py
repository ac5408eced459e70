"""One vector for what is known of a post besides its content: metadata, its author's record, topics and signals."""

import hashlib
import math
import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from hatesift.core.reading import Reading, Signal
from hatesift.core.sections.fusion import ExtrasSettings

if TYPE_CHECKING:
    from hatesift.encoders.signals import WordSignals

EXTRAS = "extras.json"
_SENSE_OF = {"words": "worded", "pictures": "seen", "sounds": "heard"}
_GLAD = re.compile(r"pos(itive)?|hap(py|piness)?|joy|love|optimism|calm")
_UPSET = re.compile(r"neg(ative)?|ang(ry|er)?|sad(ness)?|fear(ful)?|disgust(ed)?|contempt")
_TIME = TypeAdapter(datetime)


class Fitted(BaseModel):
    """What was learned from the training split."""

    # For each metadata column, its commonest values, or None when it holds numbers.
    values: dict[str, list[str] | None] = Field(default_factory=dict)
    # By a hash of the author: when each post was made, in order, and how many were harmful up to it.
    records: dict[str, tuple[list[float], list[float]]] = Field(default_factory=dict)
    vocabulary: list[str] = Field(default_factory=list)
    topics: list[list[float]] = Field(default_factory=list)
    # By what the signals read: their labels, in the order of their scores.
    labels: dict[str, list[str]] = Field(default_factory=dict)


def facts_of(reading: Reading) -> Mapping[str, Any]:
    return (reading[-1].facts if reading else None) or {}


def words_of(reading: Reading) -> str:
    return "\n".join(part.text for part in reading if not part.aside)


def as_number(value: Any) -> float | None:
    """A table's "3" and JSON's 3 are the same number."""
    try:
        return number if math.isfinite(number := float(value)) else None
    except TypeError, ValueError, OverflowError:
        return None


def as_category(value: Any) -> str:
    return str(value).strip().lower()


def as_time(value: Any) -> float | None:
    if (number := as_number(value)) is not None:
        return number
    try:
        moment = _TIME.validate_python(value)
    except ValidationError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def author_key(author: Any) -> str:
    return hashlib.sha256(str(author).encode(errors="replace")).hexdigest()[:16]


def topic_model(vocabulary: list[str] | None, topics: int) -> Any:
    from sklearn.decomposition import LatentDirichletAllocation
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.pipeline import make_pipeline

    counter = CountVectorizer(vocabulary=vocabulary, stop_words="english", max_features=5000)
    return make_pipeline(counter, LatentDirichletAllocation(topics, max_iter=5, random_state=0))


class Extras:
    def __init__(self, settings: ExtrasSettings, fitted: Fitted) -> None:
        self._settings, self.fitted = settings, fitted

    @classmethod
    def load(cls, settings: ExtrasSettings, folder: Path) -> Extras:
        return cls(settings, Fitted.model_validate_json((folder / EXTRAS).read_bytes()))

    def save(self, folder: Path) -> None:
        (folder / EXTRAS).write_text(self.fitted.model_dump_json(), encoding="utf-8")

    def vectors(self, readings: Sequence[Reading]) -> np.ndarray:
        """[readings, width]. What a post lacks is zero."""
        self.score_words(readings)
        rows = [[*self._metadata(each), *self._record(each), *self._signals(each)] for each in readings]
        vectors = np.array(rows, np.float32)
        if self._settings.topics:
            vectors = np.hstack([vectors, self._topics.transform(map(words_of, readings))], dtype=np.float32)
        return vectors

    def score_words(self, readings: Sequence[Reading]) -> None:
        """Gives each part with words the scores of the signals that read words, unless it has them."""
        if not self._settings.reading("words"):
            return
        parts = [part for reading in readings for part in reading if part.passages and not part.aside]
        if parts := [part for part in parts if not any(signal.sense == "worded" for signal in part.signals)]:
            for part, scores in zip(parts, self._word_signals.scores([part.text for part in parts]), strict=True):
                part.signals = [*part.signals, Signal("worded", scores[None].astype(np.float16))]

    @cached_property
    def _word_signals(self) -> WordSignals:
        from hatesift.encoders.signals import WordSignals

        models = self._settings.reading("words")
        assert models
        return WordSignals(models, threads=1)

    @cached_property
    def _topics(self) -> Any:
        from scipy.special import psi

        model, components = topic_model(self.fitted.vocabulary, self._settings.topics), np.array(self.fitted.topics)
        model[0].fit([""])
        lda = model[-1]
        lda.components_, lda.doc_topic_prior_ = components, 1 / len(components)
        lda.exp_dirichlet_component_ = np.exp(psi(components) - psi(components.sum(1, keepdims=True)))
        return model

    def _metadata(self, reading: Reading) -> list[float]:
        facts, found = facts_of(reading), list[float]()
        for column, values in self.fitted.values.items():
            if values is not None:
                own = None if facts.get(column) is None else as_category(facts[column])
                found += [own == value for value in values]
            elif (number := as_number(facts.get(column))) is None:
                found += [0, 0]
            else:
                found += [1, math.copysign(math.log1p(abs(number)), number)]
        return found

    def _record(self, reading: Reading) -> list[float]:
        """Only what came strictly before the post counts, so a training post never sees its own label."""
        if not (settings := self._settings.author):
            return []
        facts = facts_of(reading)
        times, harmful = self.fitted.records.get(author_key(facts.get(settings.column)), ([], []))
        time = as_time(facts.get(settings.time))
        earlier = len(times) if time is None else bisect_left(times, time)
        return [math.log1p(earlier), harmful[earlier - 1] / (earlier + 1) if earlier else 0]

    def _signals(self, reading: Reading) -> list[float]:
        found, valences = list[float](), {}
        for kind, labels in self.fitted.labels.items():
            rows = [each.values for part in reading for each in part.signals if each.sense == _SENSE_OF[kind]]
            found += np.concatenate(rows).max(0).tolist() if rows else [0] * len(labels)
            if rows and self._settings.disagreement:
                valences[kind] = float(np.concatenate(rows).mean(0) @ self.valences(kind))
        if self._settings.disagreement:
            both = "words" in valences and "sounds" in valences
            found.append(abs(valences["words"] - valences["sounds"]) if both else 0)
        return found

    def valences(self, kind: str) -> list[float]:
        given = {
            label.lower(): valence
            for model in self._settings.signals
            if model.reads == kind
            for label, valence in model.valence.items()
        }
        names = [label.lower() for label in self.fitted.labels[kind]]
        return [given.get(name, bool(_GLAD.fullmatch(name)) - bool(_UPSET.fullmatch(name))) for name in names]
