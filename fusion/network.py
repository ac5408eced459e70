"""The trainable network above the frozen features: a top for each stream, attention across them, and the heads."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from hatesift.core.reading import SOURCES, Stream
from hatesift.core.recipe import FusionSettings
from hatesift.encoders.audio.top import ToneTop
from hatesift.encoders.video.top import FramesTop


class VectorTop(nn.Module):
    """Makes a token of each vector."""

    def __init__(self, width: int, dim: int, dropout: float) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, dim))

    def forward(self, vectors: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return self.project(vectors), mask


TOPS = {"words": VectorTop, "pixels": VectorTop, "tone": ToneTop, "frames": FramesTop}


class Standardize(nn.Module):
    """Frozen features share a large mean, beside which what tells posts apart is small."""

    mean: Tensor
    spread: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))

    @classmethod
    def fitted(cls, rows: Tensor) -> "Standardize":
        module = cls(rows.shape[1])
        if len(rows) > 1:
            # The floor keeps a feature that hardly varies in training from blowing up on other posts.
            module.mean, module.spread = rows.mean(0), rows.std(0).clamp(min=0.1 * rows.std().item() + 1e-6)
        return module

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.spread


class Block(nn.Module):
    """A pre-norm transformer layer whose two branches start at zero, so that it adds only what training asks for."""

    def __init__(self, dim: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, 3 * dim))
        self.attended, self.fed = nn.Linear(dim, dim), nn.Linear(2 * dim, dim)
        self.feed = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, 2 * dim), nn.GELU())
        self.drop = nn.Dropout(dropout)
        nn.init.zeros_(self.attended.weight)
        nn.init.zeros_(self.fed.weight)

    def forward(self, tokens: Tensor, shares: Tensor) -> Tensor:
        query, key, value = self.qkv(tokens).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        affinity = query @ key.transpose(-1, -2) / query.shape[-1] ** 0.5
        weights = (affinity + shares.log().clamp(min=-1e4)[:, None, None]).softmax(-1)
        tokens = tokens + self.drop(self.attended((weights @ value).transpose(1, 2).flatten(2)))
        return tokens + self.drop(self.fed(self.feed(tokens)))


class FusionNetwork(nn.Module):
    def __init__(self, settings: FusionSettings, widths: Mapping[Stream, int], outputs: int) -> None:
        super().__init__()
        dim, dropout = settings.dim, settings.dropout
        self.modality_dropout = settings.modality_dropout
        self.weights = [settings.weights.get(stream, 1.0) for stream in widths]
        self.standardize = nn.ModuleDict({stream: Standardize(width) for stream, width in widths.items()})
        self.tops = nn.ModuleDict({stream: TOPS[stream](width, dim, dropout) for stream, width in widths.items()})
        # Starts at zero, so that words from a source that training never showed are read as plain words.
        self.sources = nn.Parameter(torch.zeros(len(SOURCES), dim), requires_grad=settings.kind == "attention")
        depth = settings.layers if settings.kind == "attention" else 0
        self.blocks = nn.ModuleList(Block(dim, settings.heads, dropout) for _ in range(depth))
        self.head = nn.Linear(dim, outputs)

    def forward(self, **inputs: Tensor) -> Tensor:
        """Maps each stream's [windows, steps, width] and its mask, False on padding, to logits [windows, keys]."""
        found = {
            stream: top(self.standardize[stream](inputs[stream]), inputs[f"{stream}_mask"])
            for stream, top in self.tops.items()
        }
        tokens = [
            each + self.sources[inputs["sources"]] if name == "words" else each for name, (each, _) in found.items()
        ]
        masks = [mask for _, mask in found.values()]
        masks = self._drop_streams(masks) if self.training else masks
        # Each token's say in attention and in the mean. Padding has none.
        shares = torch.cat([mask * weight for mask, weight in zip(masks, self.weights, strict=True)], 1)
        states = torch.cat(tokens, 1)
        for block in self.blocks:
            states = block(states, shares)
        return self.head((states * shares.unsqueeze(-1)).sum(1) / shares.sum(1, keepdim=True).clamp(min=1e-6))

    def _drop_streams(self, masks: list[Tensor]) -> list[Tensor]:
        """Hides whole streams at random, but never all that a window has."""
        present = torch.stack([mask.any(1) for mask in masks], 1)
        kept = present & (torch.rand_like(present, dtype=torch.float) >= self.modality_dropout)
        kept |= ~kept.any(1, keepdim=True)
        return [mask & kept[:, index, None] for index, mask in enumerate(masks)]
