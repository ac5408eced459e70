"""What a cluster's nodes can hold, from which all work is sized."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import NonNegativeFloat, PositiveInt, TypeAdapter, ValidationError

from hatesift.core.errors import InputError, describe
from hatesift.core.settings import Settings

# Ray does not tell its jobs what the autoscaler may add, so the cluster's own files state it.
GROWTH_VARIABLE = "HATESIFT_MAX_NODES"


class Nodes(Settings):
    count: PositiveInt = 1
    cpus: NonNegativeFloat
    gpus: NonNegativeFloat = 0


@dataclass(frozen=True)
class Capacity:
    groups: list[Nodes]

    @classmethod
    def now(cls, nodes: Iterable[Mapping[str, Any]]) -> Self:
        """Of those of `ray.nodes()` that are up."""
        held = (node["Resources"] for node in nodes if node["Alive"])
        return cls([Nodes(cpus=each.get("CPU", 0), gpus=each.get("GPU", 0)) for each in held])

    @classmethod
    def at_most(cls, nodes: Iterable[Mapping[str, Any]]) -> Self:
        """With every node that the autoscaler may add."""
        if not (stated := os.environ.get(GROWTH_VARIABLE)):
            return cls.now(nodes)
        try:
            return cls(TypeAdapter(list[Nodes]).validate_json(stated))
        except ValidationError as error:
            raise InputError(f"{GROWTH_VARIABLE}: {describe(error)}") from None

    @property
    def cpus(self) -> int:
        return int(sum(each.count * each.cpus for each in self.groups))

    @property
    def gpus(self) -> int:
        return int(sum(each.count * each.gpus for each in self.groups))

    def where(self, *, gpus: bool) -> Self:
        return type(self)([each for each in self.groups if bool(each.gpus) == gpus])

    def room_for(self, cpus: float, gpus: float = 0) -> float:
        """How many processes of this size fit. None can span two nodes."""

        def on_one(node: Nodes) -> float:
            # A share of a GPU cannot span two either.
            by_gpus = node.gpus * _times(1, gpus) if 0 < gpus < 1 else _times(node.gpus, gpus)
            return min(_times(node.cpus, cpus), by_gpus)

        return sum(each.count * on_one(each) for each in self.groups)

    def require(self, what: str, count: int, cpus: float, gpus: float = 0) -> None:
        """Ray would wait for ever on a request that cannot be met."""
        if (room := self.room_for(cpus, gpus)) < count:
            each = f"{cpus:g} CPU" + (f" and {gpus:g} GPU" if gpus else "")
            raise InputError(
                f"{what} needs {count} x {each}, and there is room for {room:g}: the nodes have {self.cpus} CPU and "
                f"{self.gpus} GPU in all. If an autoscaler can add more, state them in {GROWTH_VARIABLE}."
            )


def _times(held: float, wanted: float) -> float:
    return math.floor(held / wanted + 1e-9) if wanted else math.inf
