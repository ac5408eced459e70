"""Moves a registry alias to a candidate, if it passes its recipe's gates against the alias's holder."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from hatesift.core.errors import InputError
from hatesift.core.sections.policy import Gates
from hatesift.fusion.locate import Pinned, locate, registered_version
from hatesift.pipelines.evaluation.groups import ENOUGH_POSTS
from hatesift.pipelines.evaluation.labelled import Selection, judge_labelled
from hatesift.pipelines.evaluation.measures import measure
from hatesift.pipelines.evaluation.scores import posts_of
from hatesift.pipelines.tracking import client


@dataclass
class Outcome:
    candidate: str
    alias: str
    # Whether each gate was passed, and its figures.
    gates: list[tuple[bool, str]]

    @property
    def promoted(self) -> bool:
        return all(passed for passed, _ in self.gates)


@dataclass
class _Standing:
    quality: dict[str, Any]
    groups: dict[str, dict[str, float]]


def promote(candidate: str, alias: str, selection: Selection | None) -> Outcome:
    """Without labelled posts to measure on, the models' stored validation figures are compared."""
    if not re.fullmatch(r"[\w-]+", alias, re.ASCII) or re.fullmatch(r"latest|v\d+", alias, re.IGNORECASE):
        raise InputError(f"'{alias}' cannot be an alias. Use letters, digits and dashes, but not latest or v1.")
    name, version, _ = registered_version(
        candidate if candidate.startswith("models:") else f"models:/{candidate}/latest"
    )
    held = client().get_registered_model(name).aliases.get(alias)
    ours, theirs = f"models:/{name}/{version}", held and f"models:/{name}/{held}"
    if theirs and not selection and _validation_set(ours) != _validation_set(theirs):
        raise InputError(
            f"{ours} and {theirs} were validated on different posts. Measure both on the same with --data."
        )
    holder = _standing(theirs, selection) if theirs else None
    gates = list(_gates(locate(ours).recipe.gates, _standing(ours, selection), holder))
    outcome = Outcome(ours, f"models:/{name}@{alias}", gates)
    if outcome.promoted:
        client().set_registered_model_alias(name, alias, version)
    return outcome


def _validation_set(model: str) -> object:
    folder = locate(model)
    return posts_of(folder.manifest.data_fingerprint, folder.recipe, "validation"), folder.tasks.deciding


def _standing(model: str, selection: Selection | None) -> _Standing:
    folder = locate(model)
    metrics = (
        measure(folder.tasks, judge_labelled(Pinned.of(model), selection)) if selection else folder.manifest.metrics
    )
    quality = metrics["tasks" if selection else "validation"].get(folder.tasks.deciding, {})
    groups = metrics.get("false_alarms_by_group", {})
    return _Standing(quality, {group: each for group, each in groups.items() if each["posts"] >= ENOUGH_POSTS})


def _gates(gates: Gates, candidate: _Standing, holder: _Standing | None) -> Iterator[tuple[bool, str]]:
    quality = candidate.quality.get(gates.metric)
    if quality is None:
        raise InputError(f"The {gates.metric} of the deciding task cannot be measured on these posts.")
    yield quality >= gates.at_least, f"{gates.metric} {quality:.3f}, at least {gates.at_least:g}"
    if holder and (theirs := holder.quality.get(gates.metric)) is not None:
        yield (
            quality >= theirs - gates.max_drop,
            f"{gates.metric} {quality:.3f}, at most {gates.max_drop:g} under the holder's {theirs:.3f}",
        )
    for group, each in candidate.groups.items():
        limit = gates.max_group_false_alarms
        if holder and group in holder.groups:
            limit = min(limit, holder.groups[group]["rate"] + gates.max_group_false_alarm_rise)
        yield each["rate"] <= limit, f"false alarms on {group} {each['rate']:.1%}, at most {limit:.1%}"
