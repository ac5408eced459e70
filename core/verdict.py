"""What we hand back."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from hatesift.core.post import Modality

Decision = Literal["allow", "review", "flag"]
Status = Literal["checked", "partial", "failed"]
# `full` adds what takes many more passes through the model.
Explain = bool | Literal["full"]


def _absent(value: Any) -> bool:
    return value is None


class PartVerdict(BaseModel):
    """What became of one part of a post: its text, or one media item."""

    modality: Modality
    status: Status
    note: str | None = Field(None, exclude_if=_absent, description="Why the part is not `checked`.")
    read: list[str] | None = Field(None, exclude_if=_absent, description="Of writing, pixels, speech and tone.")
    text: str | None = Field(None, exclude_if=_absent, description="All the words found, written or spoken.")


class Evidence(BaseModel):
    part: int = Field(description="An index into `parts`.")
    text: str | None = None
    span: tuple[int, int] | None = Field(None, description="Code points in the part's original text.")
    box: tuple[int, int, int, int] | None = Field(None, description="Left, top, right, bottom in displayed pixels.")
    time_s: tuple[float, float] | None = None
    weight: float
    heat: list[list[float]] | None = Field(
        None, exclude_if=_absent, description="For pixels: a grid over the whole picture, rows from the top, 0 to 1."
    )


class Share(BaseModel):
    """What one of the model's inputs did for a verdict. `words` are all those typed, written and spoken."""

    modality: Literal["words", "pixels", "tone", "frames", "context", "extras"]
    share: float = Field(description="Its Shapley value. Shares add up to `harm`, and one that lowers it is negative.")
    attention: float | None = Field(description="Its weight in the worst window. Null if the model has no attention.")


class Deletion(BaseModel):
    """Without these words, the post would get another decision."""

    spans: list[Evidence] = Field(description="In reading order.")
    decision: Decision
    harm: float
    proven: bool = Field(description="Whether every deletion of fewer words was tried.")


class Explanation(BaseModel):
    harm: float = Field(description="The calibrated chance of harm, on which the decision rests.")
    modalities: list[Share]
    deletion: Deletion | None = Field(None, exclude_if=_absent, description="With `full`, if one was found.")
    note: str | None = Field(None, exclude_if=_absent, description="What is missing from the evidence, and why.")


class Correction(BaseModel):
    """A moderator decided this post, or one like it. The scores are still the model's."""

    case: str = Field(description="The id of the corrected post in the review store.")
    match: Literal["repeat", "near_copy"]
    model_decision: Decision


class Verdict(BaseModel):
    id: str | int | None = None
    decision: Decision
    complete: bool = Field(description="False when any part is not `checked`. Such a post is never `allow`.")
    model: str
    scores: dict[str, float] = Field(description="Calibrated probabilities. Empty when nothing could be read.")
    parts: list[PartVerdict]
    evidence: list[Evidence] = Field(default_factory=list)
    explanation: Explanation | None = Field(None, exclude_if=_absent)
    correction: Correction | None = Field(None, exclude_if=_absent)
