"""Fits a classical model in one pass, on the training split alone."""

import random
from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from hatesift.core.errors import InputError
from hatesift.core.plugins import need
from hatesift.core.recipe import Recipe
from hatesift.core.sections.classical import ClassicalSettings
from hatesift.core.tasks import Tasks
from hatesift.fusion.calibration import fit_calibration
from hatesift.fusion.classical.features import COUNTED, Features, Terms, tf_idf
from hatesift.fusion.classical.heads import Head, Linear
from hatesift.fusion.classical.model import Classifier
from hatesift.fusion.classical.words import Wording
from hatesift.fusion.extras import words_of
from hatesift.pipelines.evaluation.metrics import mean_auroc
from hatesift.pipelines.training.augment import augment
from hatesift.pipelines.training.estimators import NEVER, as_head, make_estimator
from hatesift.pipelines.training.examples import Examples, buffers
from hatesift.pipelines.training.extras import fit_topics
from hatesift.pipelines.training.fit import WIDTHS
from hatesift.pipelines.training.losses import class_weights, task_loss
from hatesift.pipelines.training.selection import select
from hatesift.pipelines.training.split import TRAIN, VALIDATION
from hatesift.pipelines.training.vectors import word_rows, word_vectors

# The estimators hold every post's features in memory.
_MOST_POSTS = 1_000_000
_NEIGHBOURS = 5
# They are on scikit-learn's list, and without them a denial reads as what it denies.
_NEGATIONS = {"no", "not", "never", "nor", "cannot"}


class ClassicalTrainer:
    def __init__(self, recipe: Recipe, examples: Examples) -> None:
        assert recipe.classical and recipe.text
        self._recipe, self._settings, self._train = recipe, recipe.classical, recipe.train
        self._examples, self._tasks, self._ethiopic = examples, Tasks(recipe.tasks), recipe.text.ethiopic
        self.classifier: Classifier | None = None
        if (posts := examples.per_epoch()) > _MOST_POSTS:
            raise InputError(
                f"A classical model learns from at most {_MOST_POSTS:,} posts, and there are {posts:,}. "
                "Lower the `share` of an entry of `data`."
            )
        make_estimator(self._settings, 0)  # Shows a misspelt parameter before the work starts.

    @property
    def finished(self) -> bool:
        return self.classifier is not None

    def epochs(self) -> Iterator[dict[str, float]]:
        if self.finished:
            return
        terms = Terms(stop_words=_stop_words(self._settings, self._ethiopic))
        wordings, targets = self._read(Wording(self._settings, terms.stop_words, ethiopic=self._ethiopic))
        arrays, features = _fit_features(self._settings, terms, wordings, self._train.seed)
        self.classifier = Classifier(self._recipe, terms, arrays, list(self._heads(features, targets)))
        loss, auroc = self._validate(self.classifier)
        yield {"epoch": 1, "epoch/loss": loss, "epoch/auroc": auroc, "score": self._train.score(auroc, loss)}

    def _read(self, wording: Wording) -> tuple[list[str], np.ndarray]:
        """A label is about a whole post, so all of a post's words make one row."""
        wordings, targets, chance = [], [], random.Random(self._train.seed)
        for held in buffers(self._examples.stream(TRAIN, [self._train.seed, 0])):
            for example in augment(held, self._train.augment, chance):
                if (text := words_of(example.reading)).strip():
                    wordings.append(wording.whole(text))
                    targets.append(example.target)
        if not any(wordings):
            raise InputError("The training rows hold no words, and a classical model reads nothing else.")
        return wordings, np.array(targets)

    def _heads(self, features: Any, targets: np.ndarray) -> Iterator[Head]:
        """One for each set of classes, and one for each yes/no score."""
        weights = class_weights(self._tasks, targets, self._train.class_weights).numpy()
        for _, task, columns in self._tasks:
            if task.kind == "multiclass":
                yield self._head(features, targets[:, columns], weights[0, columns], yes_no=False)
                continue
            for column in range(columns.start, columns.stop):
                shares = np.stack([1 - targets[:, column], targets[:, column]], 1)
                yield self._head(features, shares, weights[::-1, column], yes_no=True)

    def _head(self, features: Any, shares: np.ndarray, by_class: np.ndarray, *, yes_no: bool) -> Head:
        """`shares` [posts, classes] is NaN where the label is missing."""
        known, width, seed = ~np.isnan(shares[:, 0]), features.shape[1], self._train.seed
        features, shares = features[known], shares[known]
        if self._train.balanced_sampling and len(shares):
            rarity = 1 / np.bincount(shares.argmax(1))[shares.argmax(1)]
            drawn = np.random.default_rng(seed).choice(len(shares), len(shares), p=rarity / rarity.sum())
            features, shares = features[drawn], shares[drawn]
        if (seen := shares.any(0)).sum() < 2:
            bias = NEVER * ~seen
            bias = np.diff(bias) if yes_no else bias
            return Linear(np.zeros((width, len(bias)), np.float32), bias.astype(np.float32))
        if self._train.smote:
            features, shares = _smote(features, shares, seed)
        # A post with a soft label is a row of each class, weighed by that class's share.
        rows, classes = np.nonzero(shares > 0)
        features, weights = features[rows], (shares[rows, classes] * by_class[classes]).astype(float)
        columns = select(self._settings.selection, features, classes, weights, seed)
        estimator = make_estimator(self._settings, seed)
        try:
            estimator.fit(features[:, columns] if len(columns) < width else features, classes, sample_weight=weights)
        except Exception as error:  # Each library has its own kinds for a parameter that it cannot use.
            raise InputError(f"Cannot fit {self._settings.estimator} (see classical.parameters): {error}") from None
        return as_head(estimator, shares.shape[1], yes_no=yes_no, columns=columns, width=width)

    def _validate(self, classifier: Classifier) -> tuple[float, float]:
        values, counts, labels = [], [], []
        for held in buffers(self._examples.stream(VALIDATION)):
            found = classifier.logits([example.reading for example in held])
            values.append(found.values)
            counts += found.counts
            labels += [example.target for example in compress(held, found.windows)]
        if not labels:
            raise InputError("The validation rows hold nothing that this recipe reads.")
        # Estimators score on scales of their own, so only calibrated losses can be compared.
        tasks, logits, targets = self._tasks, np.concatenate(values), np.array(labels)
        chances = fit_calibration(tasks, logits, targets).probabilities(tasks, logits, counts)
        loss = task_loss(tasks, torch.from_numpy(tasks.logits(chances)), torch.from_numpy(targets)).item()
        return loss / len(targets), mean_auroc(tasks, chances, targets)

    def save_checkpoint(self, folder: Path) -> None:
        """There is no state between the start and the end."""

    def load_checkpoint(self, folder: Path) -> None:
        """An interrupted fit starts again."""

    def save_best(self, folder: Path) -> None:
        assert self.classifier
        self.classifier.save(folder)
        (folder / WIDTHS).write_text("{}")


def _stop_words(settings: ClassicalSettings, ethiopic: bool) -> list[str]:
    if settings.stop_words == "english":
        return sorted(ENGLISH_STOP_WORDS - _NEGATIONS)
    plain = Wording(ClassicalSettings(), (), ethiopic=ethiopic)
    return sorted({word for each in settings.stop_words or () for word in plain.whole(each).split()})


def _fit_features(
    settings: ClassicalSettings, terms: Terms, wordings: list[str], seed: int
) -> tuple[dict[str, np.ndarray], Any]:
    """Fills in `terms`, and gives their arrays and the training posts' features."""
    arrays, counted = dict[str, np.ndarray](), []
    for kind in (each for each in COUNTED if getattr(settings, each)):
        counter = tf_idf(settings, kind, min_df=2 if len(wordings) > 1000 else 1, max_features=settings.most_terms)
        try:
            counted.append(counter.fit_transform(wordings))
        except ValueError:
            raise InputError(f"classical.{kind}: the training rows share no n-grams of these lengths.") from None
        setattr(terms, kind, counter.get_feature_names_out().tolist())
        arrays[kind] = counter.idf_
    if settings.vectors:
        rows = word_rows(word_vectors(settings.vectors, [wording.split() for wording in wordings], seed))
        terms.vectors, arrays["vectors"] = list(rows), np.array(list(rows.values()), np.float16)
    if settings.topics:
        terms.topics = fit_topics(wordings, settings.topics, "classical")
    return arrays, Features(settings, terms, arrays)(wordings, counted)


def _smote(features: Any, shares: np.ndarray, seed: int) -> tuple[Any, np.ndarray]:
    """Adds made-up posts until each class that has two or more is as large as the largest."""
    classes = shares.argmax(1)
    counts = np.bincount(classes)
    wanted = {each: int(counts.max()) for each, count in enumerate(counts) if 1 < count < counts.max()}
    if not wanted:
        return features, shares
    neighbours = min(_NEIGHBOURS, int(counts[list(wanted)].min()) - 1)
    sampler = need("imblearn.over_sampling").SMOTE(sampling_strategy=wanted, k_neighbors=neighbours, random_state=seed)
    features, classes = sampler.fit_resample(features, classes)
    return sparse.csr_matrix(features), np.vstack([shares, np.eye(shares.shape[1])[classes[len(shares) :]]])
