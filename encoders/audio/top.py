"""The trainable audio encoder, over log-mel and MFCC features."""

import torch
from torch import Tensor, nn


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
        count = keep.sum(1).clamp(min=1)
        mean = (steps * keep).sum(1) / count
        spread = (((steps - mean.unsqueeze(1)) ** 2 * keep).sum(1) / count + 1e-5).sqrt()
        return self.out(torch.cat([mean, spread], -1)).unsqueeze(1), mask[:, :1]
