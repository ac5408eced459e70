"""Makes a BERT-like encoder narrower, by removing attention heads and feed-forward units.

For the same cost, a deep and narrow encoder keeps far more of what it knew than a shallow one. Layer by layer, what is
least needed goes, and the rest is refitted by least squares to what the whole encoder gave at that point.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from hatesift.core.errors import InputError
from hatesift.core.sections.text import NarrowSettings

_DAMPING = 0.01


def resize(layer: nn.Linear, weight: Tensor, bias: Tensor) -> None:
    layer.weight.data, layer.bias.data = weight.float().contiguous(), bias.float()
    layer.out_features, layer.in_features = weight.shape


@torch.no_grad()
def narrow(backbone: Any, settings: NarrowSettings, batches: Sequence[Tensor]) -> None:
    """`batches` are word embeddings [windows, tokens, width] of typical posts, with no padding."""
    layers = getattr(getattr(backbone, "encoder", None), "layer", [])
    if not layers or not hasattr(getattr(layers[0].attention, "self", None), "query"):
        raise InputError("text.narrow needs a backbone of the BERT or RoBERTa family.")
    backbone.eval()
    whole = cut = [backbone.embeddings(inputs_embeds=rows) for rows in batches]
    for layer in layers:
        heads, feed = layer.attention.self, layer.intermediate
        inputs, size = [heads.query, heads.key, heads.value], heads.attention_head_size
        whole, cut = _narrow_branch(
            lambda states, heads=heads: heads(states)[0],
            inputs,
            layer.attention.output,
            size,
            settings.heads,
            whole,
            cut,
        )
        whole, cut = _narrow_branch(feed, [feed.dense], layer.output, 1, settings.units, whole, cut)


def _narrow_branch(
    branch: Callable[..., Tensor],
    inputs: list[nn.Linear],
    output: Any,
    size: int,
    keep: int,
    whole: list[Tensor],
    cut: list[Tensor],
) -> tuple[list[Tensor], list[Tensor]]:
    """Keeps `keep` groups of `size` units. Takes and returns the states of the whole encoder, and of the cut one."""
    wanted = [output.dense(branch(states)) + states for states in whole]
    if output.dense.in_features > keep * size:
        found, lacking = _flat([branch(states) for states in cut]), _flat(wanted) - _flat(cut)
        kept, weight = _best_groups(found - found.mean(0), lacking - lacking.mean(0), size, keep)
        resize(output.dense, weight.T, lacking.mean(0) - found[:, kept].mean(0) @ weight)
        for layer in inputs:
            resize(layer, layer.weight[kept], layer.bias[kept])
    return [output.LayerNorm(each) for each in wanted], [output(branch(states), states) for states in cut]


def _flat(batches: list[Tensor]) -> Tensor:
    return torch.cat([states.flatten(0, 1) for states in batches])


def _best_groups(found: Tensor, wanted: Tensor, size: int, keep: int) -> tuple[Tensor, Tensor]:
    """The columns of `found` from which `wanted` is best predicted, and the weights that predict it."""
    gram, cross = (found.T @ found).double(), (found.T @ wanted).double()
    gram += torch.eye(len(gram)) * (gram.diag().mean() * _DAMPING + 1e-9)
    groups = torch.arange(len(gram)).view(-1, size)
    while True:
        kept, count = groups.flatten(), len(groups)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram[kept][:, kept]))
        weight = inverse @ cross[kept]
        if count <= keep:
            return kept, weight.float()
        # The error that removing a group adds, once the others have made up for it (Optimal Brain Surgeon).
        blocks = inverse.reshape(count, size, count, size).diagonal(dim1=0, dim2=2).permute(2, 0, 1)
        rows = weight.reshape(count, size, -1)
        cost = (rows * torch.linalg.solve(blocks, rows)).sum((1, 2))
        groups = groups[cost.argsort()[min(count - keep, max(1, count // 12)) :].sort().values]
