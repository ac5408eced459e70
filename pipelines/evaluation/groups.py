"""False alarms by the identity group that a harmless post speaks of: those are the people a false alarm silences."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import numpy as np

_WORD = re.compile(r"[^\W\d_]+")
# A rate over fewer posts than this is too noisy to hold against a model.
ENOUGH_POSTS = 20


@cache
def _names() -> dict[tuple[str, ...], str]:
    """The words that name each protected group in the bundled English list."""
    names: dict[tuple[str, ...], str] = {}
    for line in files("hatesift.recipes").joinpath("written/en.groups.tsv").read_text("utf-8").splitlines():
        category, plural, singular = line.split("\t")
        if category != "other":
            names |= {tuple(_WORD.findall(form.lower())): plural for form in (plural, singular)}
    return names


def mentioned(text: str) -> list[str]:
    """The groups that an English text names, by the longest name at each place."""
    words, names, found, at = _WORD.findall(text.lower()), _names(), set(), 0
    while at < len(words):
        length = next((length for length in (4, 3, 2, 1) if tuple(words[at : at + length]) in names), 0)
        if length:
            found.add(names[tuple(words[at : at + length])])
        at += length or 1
    return sorted(found)


def false_alarms(
    groups: Sequence[Sequence[str]], truth: np.ndarray, alarmed: np.ndarray
) -> dict[str, dict[str, float]]:
    """For each group, its harmless posts and the share of them that raised an alarm, worst first."""
    outcomes = defaultdict(list)
    for row in np.flatnonzero(truth <= 0.5).tolist():
        for group in groups[row]:
            outcomes[group].append(bool(alarmed[row]))
    rates = {group: {"posts": len(each), "rate": sum(each) / len(each)} for group, each in outcomes.items()}
    return dict(sorted(rates.items(), key=lambda pair: -pair[1]["rate"]))
