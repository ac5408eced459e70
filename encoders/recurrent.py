"""A recurrent layer that padding does not reach."""

import torch
from torch import Tensor, nn


class Recurrent(nn.Module):
    """Two plain layers stand for a bidirectional one, since packed sequences are slow on CPUs and do not export."""

    def __init__(self, cell: type[nn.LSTM | nn.GRU], width: int, units: int, *, both_ways: bool) -> None:
        super().__init__()
        self.ahead = cell(width, units, batch_first=True)
        self.back = cell(width, units, batch_first=True) if both_ways else None
        self.dim = units * (1 + both_ways)

    def forward(self, steps: Tensor, mask: Tensor | None) -> Tensor:
        """Maps [windows, steps, width] to [windows, steps, dim]. Padding is False in the mask, and comes last."""
        states = _run(self.ahead, steps)
        if self.back is None:
            return states
        return torch.cat([states, _reversed(_run(self.back, _reversed(steps, mask)), mask)], -1)


def _run(layer: nn.LSTM | nn.GRU, steps: Tensor) -> Tensor:
    if not torch.onnx.is_in_onnx_export():
        return layer(steps)[0]
    # The exporter would trace a loop, slowly for an LSTM and wrongly for a GRU. ONNX orders their gates differently.
    order, options = ([0, 3, 1, 2], {}) if layer.mode == "LSTM" else ([1, 0, 2], {"linear_before_reset": 1})
    given, kept, *biases = (
        torch.cat([each.chunk(len(order))[at] for at in order])[None] for each in layer.parameters()
    )
    states = torch.onnx.ops.symbolic(
        layer.mode,
        [steps.transpose(0, 1), given, kept, torch.cat(biases, 1)],
        {"hidden_size": layer.hidden_size, **options},
        dtype=steps.dtype,
        shape=[steps.shape[1], 1, steps.shape[0], layer.hidden_size],
    )
    return states[:, 0].transpose(0, 1)


def _reversed(steps: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None:
        return steps.flip(1)
    order = (mask.sum(1, keepdim=True) - 1 - torch.arange(mask.shape[1], device=mask.device)).clamp(min=0)
    return steps.gather(1, order.unsqueeze(-1).expand_as(steps))


def masked_mean(steps: Tensor, shares: Tensor) -> Tensor:
    """Maps [windows, steps, width] to [windows, width], weighed by [windows, steps]. Zero where all shares are."""
    shares = shares.unsqueeze(-1).to(steps.dtype)
    return (steps * shares).sum(1) / shares.sum(1).clamp(min=1e-6)
