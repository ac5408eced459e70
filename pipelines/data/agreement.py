"""How far annotators agree, as Fleiss' kappa. Posts may have different numbers of votes."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from json import JSONDecodeError, loads
from typing import Any

from hatesift.core.tasks import clean_label

_ONE_VOTE = re.compile(r"(annotator|annotation|rater|coder|judge|vote|label)[ _-]?(\d+|[a-e])")


class Kappa:
    def __init__(self) -> None:
        self.posts = 0
        self._agreement = 0.0
        self._shares: defaultdict[str, float] = defaultdict(float)

    def add(self, votes: list[str]) -> None:
        if len(votes) < 2:
            return
        counts = Counter(votes)
        self.posts += 1
        self._agreement += sum(count * (count - 1) for count in counts.values()) / (len(votes) * (len(votes) - 1))
        for vote, count in counts.items():
            self._shares[vote] += count / len(votes)

    def value(self) -> float | None:
        """None when every vote is the same, which leaves nothing beyond chance to measure."""
        if len(self._shares) < 2:
            return None
        chance = sum((share / self.posts) ** 2 for share in self._shares.values())
        return (self._agreement / self.posts - chance) / (1 - chance)


class Agreement:
    """Finds votes in list columns (`votes`, `NAME_votes`) and in numbered ones (`annotator_1`, `annotator_2`)."""

    def __init__(self) -> None:
        self._kappas: defaultdict[str, Kappa] = defaultdict(Kappa)

    def add(self, fields: Mapping[str, Any]) -> None:
        lists = {name: _listed(cell) for name, cell in fields.items() if name == "votes" or name.endswith("_votes")}
        lists["annotators"] = [cell for name, cell in fields.items() if _ONE_VOTE.fullmatch(name)]
        for name, votes in lists.items():
            # Votes that are not labels say nothing about agreement.
            with suppress(ValueError, TypeError):
                self._kappas[name].add([repr(label) for label in map(clean_label, votes) if label is not None])

    def report(self) -> dict[str, dict[str, Any]]:
        return {name: {"kappa": each.value(), "posts": each.posts} for name, each in self._kappas.items() if each.posts}


def _listed(cell: Any) -> list[Any]:
    if isinstance(cell, str):
        with suppress(JSONDecodeError):
            cell = loads(cell)
    return cell if isinstance(cell, list) else []
