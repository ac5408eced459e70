"""What each modality did for a verdict: its Shapley share of the harm, and the attention that it drew."""

from collections.abc import Callable, Sequence
from itertools import combinations
from math import comb
from typing import get_args

import numpy as np

from hatesift.core.reading import Reading, Stream
from hatesift.core.verdict import Explanation, Share
from hatesift.fusion.decide import harm_of
from hatesift.fusion.explain.edits import only_streams, streams_of
from hatesift.fusion.model import Model
from hatesift.fusion.neural import NeuralModel
from hatesift.fusion.windows import Window

_WITHOUT_ATTENTION = ("concat", "bilinear", "early", "late", "majority")
_STREAMS: list[Stream] = list(get_args(Share.model_fields["modality"].annotation))


def shapley(
    players: Sequence[str], whole: float, worth_of: Callable[[list[tuple[str, ...]]], np.ndarray]
) -> dict[str, float]:
    """Exact values. No players are worth 0 and all are worth `whole`, so `worth_of` is asked only about the rest."""
    count = len(players)
    if count == 1:
        return {players[0]: whole}
    groups = [group for size in range(1, count) for group in combinations(players, size)]
    worth = {(): 0.0, tuple(players): whole, **dict(zip(groups, worth_of(groups).tolist(), strict=True))}
    values = dict.fromkeys(players, 0.0)
    for group, own in worth.items():
        for player in group:
            gain = own - worth[tuple(each for each in group if each != player)]
            values[player] += gain / (count * comb(count - 1, len(group) - 1))
    return values


def explanation_of(model: Model, reading: Reading, harm: float, worst: Window) -> Explanation:
    """With one stream, the model does not run."""
    present = streams_of(reading) | {item.stream for item in worst}
    streams = [stream for stream in _STREAMS if stream in present]
    shares = shapley(
        streams, harm, lambda groups: harm_of(model.folder, model.logits([only_streams(reading, g) for g in groups]))
    )
    attention = _attention(model, worst)
    modalities = [
        Share(modality=each, share=round(shares[each], 4), attention=attention.get(each, 0) if attention else None)
        for each in streams
    ]
    return Explanation(harm=round(harm, 4), modalities=modalities)


def _attention(model: Model, window: Window) -> dict[str, float]:
    if not isinstance(model, NeuralModel) or model.folder.recipe.fusion.kind in _WITHOUT_ATTENTION:
        return {}
    if len({item.stream for item in window}) == 1:
        return {window[0].stream: 1.0}
    _, [drawn] = model.fuse([window])
    return {stream: round(each, 4) for stream, each in zip(model.folder.manifest.widths, drawn.tolist(), strict=True)}
