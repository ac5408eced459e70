"""A case: one post in the store, with what the model and people have said of it."""

from datetime import datetime
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from hatesift.core.errors import InputError, unknown
from hatesift.core.post import Media, Post
from hatesift.core.tasks import Tasks
from hatesift.core.verdict import Verdict

Ruling = Literal["allow", "flag"]
Reason = Literal["model", "appeal", "suggestion", "feedback"]
State = Literal["waiting", "decided"]


class StoredMedia(BaseModel):
    modality: Media
    bytes: int | None = Field(description="Null for an item that was not kept: too large, or not to be had.")


class Decided(BaseModel):
    decision: Ruling
    moderator: str | None = None
    note: str | None = None
    apply: bool = True


class Case(BaseModel):
    id: str = Field(description="A hash of the text and media, so that repeats share one case.")
    state: State
    reason: Reason = Field(description="What last put the case before a moderator.")
    post: Post = Field(description="As first seen, without its media.")
    media: list[StoredMedia]
    verdict: Verdict = Field(description="The model's, when the post was first seen.")
    harm: float | None = Field(description="The model's probability that the post is harmful.")
    post_ids: list[str | int] = Field(default_factory=list, description="Of the post and its repeats; the first 100.")
    appeal: str | None = None
    suggested: dict[str, float] | None = Field(None, description="Scores sent to Perspective's suggestscore.")
    correction: Decided | None = None
    labels: dict[str, Any] | None = Field(None, description="By task, for training.")
    created_at: datetime
    updated_at: datetime


class Seen(NamedTuple):
    """A judged post. Media that was fetched is in it as bytes."""

    post: Post
    verdict: Verdict
    tasks: Tasks

    @property
    def harm(self) -> float | None:
        scores = list(self.verdict.scores.values())
        return round(float(self.tasks.harm(np.array([scores]))[0]), 4) if scores else None


def training_labels(tasks: Tasks, scores: dict[str, float], decision: Ruling, given: dict[str, Any]) -> dict[str, Any]:
    """`given`, checked, with the deciding task's label that the decision implies. That one is also `label`."""
    for name in given.keys() - tasks.by_name.keys():
        raise unknown("task", name[:50], tasks.by_name)
    labels = {name: label for name, label in given.items() if label is not None}
    name, task = tasks.deciding, tasks.by_name[tasks.deciding]
    fitting = [each for each, bad in zip(task.labels, task.harmful, strict=False) if bad == (decision == "flag")]
    if task.kind == "binary":
        labels.setdefault(name, int(decision == "flag"))
    elif task.kind == "multilabel" and decision == "allow":
        labels.setdefault(name, [])
    elif fitting and tasks.can_decide:
        likeliest = max(fitting, key=lambda label: scores.get(f"{name}/{label}", 0))
        labels.setdefault(name, [likeliest] if task.kind == "multilabel" else likeliest)
    try:
        tasks.targets(labels)
    except InputError:
        raise
    except ValueError, TypeError, RecursionError:
        raise InputError("A label is a name, a number from 0 to 1, or a list of names.") from None
    return with_label(tasks, labels)


def with_label(tasks: Tasks, labels: dict[str, Any]) -> dict[str, Any]:
    """Training with no recipe learns the column `label`."""
    return {"label": labels[tasks.deciding], **labels} if tasks.deciding in labels else labels
