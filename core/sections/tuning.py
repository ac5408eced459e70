"""What `hatesift tune` searches. docs/tuning.md explains each key."""

from typing import Any

from pydantic import PositiveFloat, PositiveInt

from hatesift.core.settings import Settings


class Range(Settings):
    low: int | float
    high: int | float
    log: bool = False


class TuneSettings(Settings):
    trials: PositiveInt = 20
    parallel: PositiveInt | None = None
    # Dotted recipe keys, each with a range or a list of choices. By default, a few that suit the kind of model.
    space: dict[str, Range | list[Any]] | None = None
    # Seek a short time to judge a post as well as a high score.
    latency: bool = False
    # The winner is the best trial that judges a post in this time. It implies `latency`.
    max_latency_ms: PositiveFloat | None = None

    @property
    def timed(self) -> bool:
        return self.latency or self.max_latency_ms is not None
