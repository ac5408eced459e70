"""What a model predicts, and how labels become targets and score names."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, field_validator

from hatesift.core.errors import InputError, unknown

_YES_NO = {"0": 0.0, "1": 1.0, "0.0": 0.0, "1.0": 1.0, "false": 0.0, "true": 1.0}
_HARMLESS = re.compile(
    r"(no|non|not)[ _-]?(hate|harm|toxic|offens|abus|racis|sexis)\w*([ _-]speech)?|"
    r"no|not|none|normal|neutral|neither|ok|okay|fine|safe|clean|benign|harmless|allow(ed)?|acceptable|counter.*"
)
_HARMFUL = re.compile(r".*(hate|harm|toxic|offens|abus|racis|sexis|threat|unsafe).*|yes|off|flag(ged)?|bad")
MAX_LABELS = 1000

# One spelling, a set of spellings for a multi-label task, or a share of votes for each label. None is missing.
Label = str | tuple[str, ...] | dict[str, float] | None


def _spelling(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return " ".join(str(value).split()).lower()


def clean_label(value: Any) -> Label:
    """Makes `Hate`, `hate ` and `hate` one label, as also 1, 1.0 and "1". An empty cell is missing."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        try:
            value = json.loads(value)
        except json.JSONDecodeError:
            raise InputError("A label that starts with a bracket must be JSON, with double quotes.") from None
    if isinstance(value, list | tuple):
        return tuple(sorted({_spelling(item) for item in value}))
    if isinstance(value, Mapping):
        return {_spelling(name): float(share) for name, share in value.items() if share is not None}
    if value is None or value != value:
        return None
    return _spelling(value) or None


def _probability(label: str) -> float | None:
    if label in _YES_NO:
        return _YES_NO[label]
    return float(label) if re.fullmatch(r"0\.\d+", label) else None


class Task(BaseModel):
    """One thing to predict. What a recipe leaves unset is worked out from the labels in the data."""

    model_config = ConfigDict(extra="forbid")

    kind: Literal["binary", "multiclass", "multilabel"] | None = None
    labels: list[str] = Field(default_factory=list)
    # The labels that do not count against a post, when this task decides.
    harmless: list[str] | None = None
    weight: NonNegativeFloat = 1.0
    # Left out, where any other task would be an error, if the data has no column for it.
    optional: bool = False

    @field_validator("labels", "harmless", mode="before")
    @classmethod
    def _spell(cls, labels: Any) -> Any:
        return [_spelling(label) for label in labels] if isinstance(labels, list) else labels

    @property
    def width(self) -> int:
        return 1 if self.kind == "binary" else len(self.labels)

    @property
    def harmful(self) -> list[bool]:
        """For each of its scores, whether it counts against a post."""
        return [label not in (self.harmless or ()) for label in self.labels or ["yes"]]

    def keys(self, name: str) -> list[str]:
        return [name] if self.kind == "binary" else [f"{name}/{label}" for label in self.labels]

    def settled(self, name: str, seen: Collection[Label]) -> Task:
        """This task with its kind, labels and harmless labels filled in from the distinct labels `seen`."""
        single = {label for label in seen if isinstance(label, str)}
        several = [label for label in seen if isinstance(label, tuple | dict)]
        if not single and not several:
            raise InputError(f"No row has a label for the task '{name}'.")
        kind = self.kind
        if kind is None and any(isinstance(label, tuple) for label in several):
            kind = "multilabel"
        elif kind is None:
            yes_no = not several and not self.labels and all(_probability(label) is not None for label in single)
            kind = "binary" if yes_no else "multiclass"
        if kind == "binary":
            return self.model_copy(update={"kind": kind, "labels": [], "harmless": []})
        labels = self.labels or sorted(single.union(*several))
        if len(labels) > MAX_LABELS:
            raise InputError(f"The task '{name}' has {len(labels)} different labels. Is it the right column?")
        if kind == "multiclass" and len(labels) < 2:
            raise InputError(f"Every row of the task '{name}' has the label '{labels[0]}': there is nothing to learn.")
        harmless = self.harmless if self.harmless is not None else _harmless_by_name(labels, kind)
        for label in harmless:
            if label not in labels:
                raise unknown(f"harmless label of '{name}'", label, labels)
        return self.model_copy(update={"kind": kind, "labels": labels, "harmless": harmless})

    def target(self, name: str, label: Label) -> np.ndarray:
        """[width] probabilities, NaN where the label is missing."""
        if label is None:
            return np.full(self.width, np.nan, np.float32)
        if self.kind == "binary":
            probability = _probability(label) if isinstance(label, str) else None
            if probability is None:
                raise unknown(f"label of the yes/no task '{name}'", label, ["0", "1", "true", "false"])
            return np.array([probability], np.float32)
        shares = label if isinstance(label, dict) else dict.fromkeys([label] if isinstance(label, str) else label, 1.0)
        unstated = np.nan if self.kind == "multilabel" and isinstance(label, dict) else 0.0
        target = np.full(self.width, unstated, np.float32)
        for each, share in shares.items():
            if each not in self.labels:
                raise unknown(f"label of the task '{name}'", each, self.labels)
            target[self.labels.index(each)] = share
        if self.kind == "multiclass":
            return target / target.sum() if target.any() else self.target(name, None)
        return target


def _harmless_by_name(labels: list[str], kind: str) -> list[str]:
    harmless = [label for label in labels if _HARMLESS.fullmatch(label)]
    harmful = [label for label in labels if _HARMFUL.fullmatch(label)]
    if not harmless and kind == "multiclass" and len(labels) == 2 and len(harmful) == 1:
        return [label for label in labels if label not in harmful]
    return harmless


class Tasks:
    """Settled tasks laid side by side in one vector. The first task decides the verdict."""

    def __init__(self, tasks: Mapping[str, Task]) -> None:
        self.by_name = dict(tasks)
        self.keys: list[str] = []
        self.columns: dict[str, slice] = {}
        for name, task in tasks.items():
            self.columns[name] = slice(len(self.keys), len(self.keys) + task.width)
            self.keys += task.keys(name)
        self.deciding, first = next(iter(tasks.items()))
        self._exclusive = first.kind == "multiclass"
        self._harmful = np.flatnonzero(first.harmful).tolist()
        # Classes of which none is known to be harmless give no ground to allow a post, nor to flag one.
        self.can_decide = bool(self._harmful) and (not self._exclusive or bool(first.harmless))

    def __iter__(self) -> Iterator[tuple[str, Task, slice]]:
        return ((name, task, self.columns[name]) for name, task in self.by_name.items())

    def targets(self, labels: Mapping[str, Any]) -> np.ndarray:
        return np.concatenate([task.target(name, clean_label(labels.get(name))) for name, task, _ in self])

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Maps logits [rows, keys] to probabilities. One task's classes sum to one."""
        chances = 1 / (1 + np.exp(-logits.clip(-50, 50)))
        for _, task, columns in self:
            if task.kind == "multiclass":
                odds = np.exp(logits[:, columns] - logits[:, columns].max(axis=1, keepdims=True))
                chances[:, columns] = odds / odds.sum(axis=1, keepdims=True)
        return chances

    def logits(self, probabilities: np.ndarray) -> np.ndarray:
        """Logits that give these probabilities back."""
        chances = probabilities.clip(1e-6, 1 - 1e-6)
        exclusive = [task.kind == "multiclass" for _, task, _ in self for _ in range(task.width)]
        return np.log(np.where(exclusive, chances, chances / (1 - chances))).astype(np.float32)

    def harm(self, probabilities: np.ndarray) -> np.ndarray:
        """Maps [rows, keys] to [rows]: the probability that the deciding task's label is not a harmless one."""
        harmful = probabilities[:, self._harmful]
        return harmful.sum(axis=1) if self._exclusive else harmful.max(axis=1, initial=0)
