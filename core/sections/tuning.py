"""What `hatesift tune` searches. docs/tuning.md explains each key."""

from typing import Any

from pydantic import Field, PositiveInt

from hatesift.core.settings import Settings


class Range(Settings):
    low: int | float
    high: int | float
    log: bool = False


class TuneSettings(Settings):
    trials: PositiveInt = 20
    parallel: PositiveInt | None = None
    # Dotted recipe keys, each with a range or a list of choices.
    space: dict[str, Range | list[Any]] = Field(
        default_factory=lambda: dict[str, Range | list[Any]](
            {
                "train.learning_rate": Range(low=1e-4, high=5e-3, log=True),
                "fusion.dropout": Range(low=0.0, high=0.5),
                "fusion.modality_dropout": Range(low=0.0, high=0.4),
            }
        )
    )
