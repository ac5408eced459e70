"""A fitted estimator as plain arrays: a linear model, or a sum over trees.

The libraries' own tree formats are read by native code that trusts every index in them, so a model folder holds none.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

# Bounds the table of features that the trees look at.
_MOST_CELLS = 2**24
# No forest is surer than this.
_DOUBT = 1e-3


@dataclass
class Linear:
    weights: np.ndarray  # [features, scores]
    bias: np.ndarray  # [scores]

    def __call__(self, features: Any) -> np.ndarray:
        return features @ self.weights + self.bias


@dataclass
class Trees:
    """The nodes of all trees in one table. A post goes left where its feature is at most the threshold."""

    roots: np.ndarray  # [trees]
    children: np.ndarray  # [nodes, 2], -1 at a leaf
    feature: np.ndarray  # [nodes]
    threshold: np.ndarray  # [nodes]
    value: np.ndarray  # [nodes, scores]

    def __post_init__(self) -> None:
        self._inner = self.children[:, 0] >= 0
        if (self.children <= np.arange(len(self.children))[:, None])[self._inner].any():
            raise ValueError("a tree has a loop")
        self._used, self._column = np.unique(self.feature.clip(min=0), return_inverse=True)

    def __call__(self, features: Any) -> np.ndarray:
        used, step = features[:, self._used], max(1, _MOST_CELLS // len(self._used))
        return np.concatenate([self._summed(used[at : at + step].toarray()) for at in range(0, used.shape[0], step)])

    def _summed(self, table: np.ndarray) -> np.ndarray:
        nodes = np.tile(self.roots, len(table))
        moving = np.arange(len(nodes))
        while len(moving := moving[self._inner[nodes[moving]]]):
            at = nodes[moving]
            right = table[moving // len(self.roots), self._column[at]] > self.threshold[at]
            nodes[moving] = self.children[at, right.astype(int)]
        return self.value[nodes].reshape(len(table), len(self.roots), -1).sum(1)


class Forest(Trees):
    """Its leaves add up to probabilities, and not to logits."""

    def __call__(self, features: Any) -> np.ndarray:
        chances = super().__call__(features)
        return np.log((chances + _DOUBT) / (1 - chances + _DOUBT if chances.shape[1] == 1 else 1))


Head = Linear | Trees
HEADS: dict[str, type[Head]] = {kind.__name__: kind for kind in (Linear, Trees, Forest)}
