"""The values that a study may give to a recipe's keys, and how they are put to Optuna and to the reader."""

import json
import math
import random
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from hatesift.core.errors import InputError
from hatesift.core.recipe import Recipe
from hatesift.core.sections.tuning import Range
from hatesift.pipelines.recipes import varied

_ORIGIN = "tune.space"
# What no trial's score depends on.
_UNSCORED = {"name", "description", "tune", "policy", "gates"}
_ESTIMATORS = {
    "logistic": {"C": Range(low=0.1, high=100.0, log=True)},
    "svm": {"C": Range(low=0.01, high=10.0, log=True)},
    "naive_bayes": {"alpha": Range(low=0.005, high=2.0, log=True)},
    "sgd": {"alpha": Range(low=1e-6, high=1e-2, log=True)},
    "random_forest": {"min_samples_leaf": Range(low=1, high=10), "n_estimators": Range(low=50, high=300)},
    "adaboost": {"learning_rate": Range(low=0.05, high=1.0, log=True), "n_estimators": Range(low=50, high=300)},
    "lightgbm": {"learning_rate": Range(low=0.02, high=0.3, log=True), "num_leaves": Range(low=7, high=127, log=True)},
}
_SHORT = {"learning_rate": "lr", "backbone_learning_rate": "backbone_lr"}
_PARTNERS, _SHOWN_CHARS = 50, 60


def default_space(recipe: Recipe) -> dict[str, Range | list[Any]]:
    space: dict[str, Range | list[Any]]
    if classical := recipe.classical:
        space = {f"classical.parameters.{name}": each for name, each in _ESTIMATORS[classical.estimator].items()}
        if classical.words:
            space["classical.words"] = [[1, 1], [1, 2], [1, 3]]
        if classical.characters:
            space["classical.characters"] = [[2, 4], [2, 5], [3, 5]]
        return space
    space = {"train.learning_rate": Range(low=1e-4, high=5e-3, log=True), "fusion.dropout": Range(low=0.0, high=0.5)}
    text = recipe.text
    if recipe.fusion.kind == "early" or (text and text.tuning == "full" and not text.vectors):
        space["train.backbone_learning_rate"] = Range(low=1e-5, high=3e-4, log=True)
    streams = [text, recipe.image, recipe.audio, recipe.video, recipe.extras.context, recipe.extras.has_vector]
    if sum(map(bool, streams)) > 1:
        space["fusion.modality_dropout"] = Range(low=0.0, high=0.4)
    return space


class Space:
    """`params` are values as Optuna holds them, where a list or a mapping is its JSON. `changes` are the values."""

    def __init__(self, recipe: Recipe) -> None:
        if recipe.vote:
            raise InputError("A vote cannot be tuned. Tune each member as a recipe of its own, with vote=null.")
        self._recipe = recipe
        self.choices = default_space(recipe) if recipe.tune.space is None else recipe.tune.space
        if not self.choices:
            raise InputError("tune.space is empty: name a recipe key to search.")
        self.distributions = {key: _distribution(key, each) for key, each in self.choices.items()}

    @property
    def size(self) -> float:
        """How many different trials there can be."""
        return math.prod(map(_size, self.distributions.values()))

    def changes(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return {
            key: params[key] if isinstance(own, Range) else own[list(map(_param, own)).index(params[key])]
            for key, own in self.choices.items()
        }

    def recipe(self, params: Mapping[str, Any]) -> Recipe:
        return self._varied(self.changes(params))

    def _varied(self, changes: Mapping[str, Any]) -> Recipe:
        # A whole section is set before a key inside it.
        recipe = varied(self._recipe, dict(sorted(changes.items(), key=lambda pair: pair[0].count("."))), _ORIGIN)
        if recipe.vote:
            raise InputError(f"{_ORIGIN}: a vote cannot be a trial.")
        shares = {"validation_share", "test_share"}
        if recipe.train.model_dump(include=shares) != self._recipe.train.model_dump(include=shares):
            raise InputError(
                f"{_ORIGIN}: train.validation_share and train.test_share stay, since all trials are scored on the "
                "same posts. To train on fewer, search data.0.share."
            )
        return recipe

    def check(self) -> None:
        """Refuses a choice or an end of a range that fits no trial, before any work starts."""
        ends = {key: [own.low, own.high] if isinstance(own, Range) else own for key, own in self.choices.items()}
        chance = random.Random(0)
        for key, values in ends.items():
            for value in values:
                # A value may suit only some values of another key, as fusion.heads does those of fusion.dim.
                drawn = [{other: chance.choice(own) for other, own in ends.items()} for _ in range(_PARTNERS)]
                tries = [{**others, key: value} for others in [{}, *drawn]]
                faults = []
                for changes in {str(each): each for each in tries}.values():
                    try:
                        self._varied(changes)
                        break
                    except InputError as error:
                        faults.append(error)
                else:
                    raise faults[0]

    def short_name(self, key: str) -> str:
        """As little of a key's end as tells it from the others, and from its namesakes in other sections."""
        parts = key.split(".")
        vague = parts[-1] in ("kind", "top", "backbone", "precision", "layers") or parts[-1].isdigit()
        for length in range(1 + vague, len(parts) + 1):
            if all(other == key or other.split(".")[-length:] != parts[-length:] for other in self.choices):
                return ".".join(_SHORT.get(part, part) for part in parts[-length:])
        return key

    def describe(self, params: Mapping[str, Any]) -> str:
        return " ".join(f"{self.short_name(key)}={shown(value)}" for key, value in self.changes(params).items())


def shown(value: Any) -> str:
    """Short enough for a run's name."""
    if isinstance(value, Range):
        return f"{value.low:g} to {value.high:g}{' (log)' if value.log else ''}"
    if isinstance(value, float):
        return f"{value:.3g}"
    if isinstance(value, str):
        return PurePosixPath(value).name if "/" in value else value
    if isinstance(value, list):
        text = f"[{','.join(map(shown, value))}]"
    elif isinstance(value, dict):
        text = f"{{{','.join(f'{key}:{shown(each)}' for key, each in value.items())}}}"
    else:
        text = json.dumps(value, default=str)
    return text if len(text) <= _SHOWN_CHARS else f"{text[:_SHOWN_CHARS]}…"


def _param(value: Any) -> Any:
    return value if isinstance(value, str | int | float | None) else json.dumps(value, sort_keys=True, default=str)


def _distribution(key: str, choices: Range | list[Any]) -> BaseDistribution:
    if key.partition(".")[0] in _UNSCORED:
        raise InputError(f"{_ORIGIN}: '{key}' has no bearing on a trial's score.")
    try:
        if not isinstance(choices, Range):
            return CategoricalDistribution(list(dict.fromkeys(map(_param, choices))))
        if isinstance(choices.low, int) and isinstance(choices.high, int):
            return IntDistribution(choices.low, choices.high, log=choices.log)
        return FloatDistribution(choices.low, choices.high, log=choices.log)
    except ValueError:
        raise InputError(
            f"{_ORIGIN}: '{key}' needs choices, or a range from low to high (above 0 with `log`)."
        ) from None


def _size(distribution: BaseDistribution) -> float:
    if isinstance(distribution, CategoricalDistribution):
        return len(distribution.choices)
    if isinstance(distribution, IntDistribution):
        return distribution.high - distribution.low + 1
    return 1 if distribution.single() else math.inf
