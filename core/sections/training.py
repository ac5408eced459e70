"""What a model learns from, and how."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from hatesift.core.settings import Settings, Share


class LabelRule(Settings):
    """Where a task's label comes from: a column, with its values translated by `map`, or one fixed `value`."""

    column: str | None = None
    map: dict[Any, Any] | None = None
    value: Any = None


class DataSource(Settings):
    """A table by `path`, or a public set by name."""

    path: str | None = None
    set: str | None = None
    # Our name for a column -> the table's name for it.
    columns: dict[str, str] = Field(default_factory=dict)
    # By task. Without it, each task reads the column of its own name.
    labels: dict[str, LabelRule] | None = None
    # The table's split -> ours. Rows of other splits are left out.
    splits: dict[str, Literal["train", "validation", "test"]] | None = None
    # The share of its training rows that each epoch draws.
    share: Annotated[float, Field(gt=0, le=1)] = 1.0

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.path is None) == (self.set is None):
            raise ValueError("give either path or set")
        return self


class AugmentSettings(Settings):
    """The share of training posts that each change is made to."""

    typos: Share = 0.0
    transcript: Share = 0.0
    padding: Share = 0.0
    translate: Share = 0.0
    image: Share = 0.0
    audio: Share = 0.0
    video: Share = 0.0


class TeacherSettings(Settings):
    model: str
    # The teacher's share of a target that has a label. Where there is no label, it has all.
    share: Share = 0.5


class DomainSettings(Settings):
    """Gradient reversal, which makes the network's summary of a post say little about where the post is from."""

    # A column. By default, each entry of `data` is a domain.
    column: str | None = None
    weight: PositiveFloat = 0.1


class TrainSettings(Settings):
    epochs: PositiveInt = 20
    batch_size: PositiveInt = 32
    optimizer: Literal["adamw", "adam"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    backbone_learning_rate: PositiveFloat = 1e-4
    weight_decay: NonNegativeFloat = 0.01
    warmup: Share = 0.06
    schedule: Literal["linear", "constant"] = "linear"
    patience: PositiveInt = 4
    # What chooses the epoch and the trial, on validation rows.
    choose_by: Literal["auroc", "loss"] = "auroc"
    seed: NonNegativeInt = 0
    workers: PositiveInt = 1
    # For each worker. By default, workers that tune a text encoder share the machine's cores.
    threads: PositiveInt | None = None
    validation_share: Share = 0.1
    test_share: Share = 0.1
    start_from: str | None = None
    teacher: TeacherSettings | None = None
    augment: AugmentSettings = Field(default_factory=AugmentSettings)
    # A label's weight is its rarity to this power: at 1, all labels weigh the same in sum.
    class_weights: Share = 0.0
    # The focal loss's gamma.
    focal: NonNegativeFloat = 0.0
    balanced_sampling: bool = False
    smote: bool = False
    # The weight of a loss on each stream alone, beside the joint one.
    stream_losses: NonNegativeFloat = 0.0
    domain: DomainSettings | None = None

    def score(self, auroc: float, loss: float) -> float:
        """Higher is better. Beside AUROC the loss only breaks ties, as when a small set is separated perfectly."""
        return auroc - 0.01 * loss if self.choose_by == "auroc" else -loss


class VoteSettings(Settings):
    """A vote over models, each of which is this recipe with some keys changed."""

    members: Annotated[list[dict[str, Any]], Field(min_length=2)]
    # `soft` averages the members' probabilities, and `majority` takes their median.
    kind: Literal["soft", "majority"] = "soft"
