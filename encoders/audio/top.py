"""The trainable audio encoders, over a recording's frozen features. Each makes one token of a window."""

import torch
from torch import Tensor, nn

from hatesift.encoders.recurrent import Recurrent, masked_mean


class ToneTop(nn.Module):
    """Dilated convolutions over time, then each filter's mean and spread."""

    def __init__(self, width: int, dim: int, dropout: float) -> None:
        super().__init__()
        shapes = [(width, 1), (dim, 2), (dim, 4)]
        self.convolutions = nn.ModuleList(
            nn.Conv1d(inputs, dim, kernel_size=5, dilation=gap, padding=2 * gap) for inputs, gap in shapes
        )
        self.norms = nn.ModuleList(nn.LayerNorm(dim) for _ in shapes)
        self.out = nn.Sequential(nn.Dropout(dropout), nn.Linear(2 * dim, dim))

    def forward(self, steps: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Maps [windows, steps, width] to one token each, [windows, 1, dim], and its mask. False is padding."""
        keep = mask.unsqueeze(-1)
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            # Padding is zeroed before each layer, or it would leak into the last real steps.
            steps = nn.functional.gelu(norm(convolution((steps * keep).transpose(1, 2)).transpose(1, 2)))
        return self.out(_mean_and_spread(steps, mask)).unsqueeze(1), mask[:, :1]


class GruTop(nn.Module):
    """A GRU over steps that a strided convolution has thinned to a quarter."""

    def __init__(self, width: int, dim: int, dropout: float) -> None:
        super().__init__()
        self.thin = nn.Conv1d(width, dim, kernel_size=5, stride=4, padding=2)
        self.gru = Recurrent(nn.GRU, dim, dim, both_ways=False)
        self.out = nn.Sequential(nn.Dropout(dropout), nn.Linear(dim, dim))

    def forward(self, steps: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        steps = nn.functional.gelu(self.thin((steps * mask.unsqueeze(-1)).transpose(1, 2))).transpose(1, 2)
        kept = torch.arange(steps.shape[1], device=mask.device) * 4 < mask.sum(1, keepdim=True)
        return self.out(masked_mean(self.gru(steps, kept), kept)).unsqueeze(1), mask[:, :1]


class MeanTop(nn.Module):
    """Each feature's mean and spread over time, which suits a pretrained encoder's states."""

    def __init__(self, width: int, dim: int, dropout: float) -> None:
        super().__init__()
        self.out = nn.Sequential(nn.Dropout(dropout), nn.Linear(2 * width, dim))

    def forward(self, steps: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return self.out(_mean_and_spread(steps, mask)).unsqueeze(1), mask[:, :1]


def _mean_and_spread(steps: Tensor, mask: Tensor) -> Tensor:
    mean = masked_mean(steps, mask)
    return torch.cat([mean, (masked_mean((steps - mean.unsqueeze(1)) ** 2, mask) + 1e-5).sqrt()], -1)
