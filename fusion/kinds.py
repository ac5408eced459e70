"""The ways to fuse. Each is built from (settings, streams), and maps the streams to one vector [windows, dim].

A stream is its tokens [windows, steps, dim] and their shares [windows, steps]: each token's say, 0 on padding. Those
that attend also return how much attention each token drew, [windows, all steps].
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import torch
from torch import Tensor, nn

from hatesift.core.errors import InputError
from hatesift.core.sections.fusion import FusionSettings
from hatesift.encoders.recurrent import masked_mean

Streams = dict[str, tuple[Tensor, Tensor]]
_BILINEAR_RANK = 32


def pooled(streams: Streams) -> tuple[Tensor, Tensor]:
    """Each stream's mean [windows, streams, dim], and its share [windows, streams], 0 where it is missing."""
    means = [masked_mean(tokens, shares) for tokens, shares in streams.values()]
    return torch.stack(means, 1), torch.stack([shares.amax(1) for _, shares in streams.values()], 1)


def _joined(streams: Streams) -> tuple[Tensor, Tensor]:
    tokens, shares = zip(*streams.values(), strict=True)
    return torch.cat(tokens, 1), torch.cat(shares, 1)


def _bias(shares: Tensor) -> Tensor:
    return shares.log().clamp(min=-1e4)


def _perceptron(width: int, settings: FusionSettings) -> nn.Module:
    return nn.Sequential(nn.Linear(width, settings.dim), nn.GELU(), nn.Dropout(settings.dropout))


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

    def forward(self, tokens: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
        query, key, value = self.qkv(tokens).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        affinity = query @ key.transpose(-1, -2) / query.shape[-1] ** 0.5
        weights = (affinity + _bias(shares)[:, None, None]).softmax(-1)
        tokens = tokens + self.drop(self.attended((weights @ value).transpose(1, 2).flatten(2)))
        return tokens + self.drop(self.fed(self.feed(tokens))), masked_mean(weights.mean(1), shares)


class Attention(nn.Module):
    """A transformer over all streams' tokens, then their mean."""

    def __init__(self, settings: FusionSettings, streams: Sequence[str]) -> None:
        super().__init__()
        depth = 0 if settings.kind == "apart" else settings.layers
        self.blocks = nn.ModuleList(Block(settings.dim, settings.heads, settings.dropout) for _ in range(depth))

    def attend(self, streams: Streams) -> tuple[Tensor, Tensor, Tensor]:
        states, shares = _joined(streams)
        drawn = shares
        for block in self.blocks:
            states, drawn = block(states, shares)
        return states, shares, drawn

    def forward(self, streams: Streams) -> tuple[Tensor, Tensor]:
        states, shares, drawn = self.attend(streams)
        return masked_mean(states, shares), drawn


class Gated(Attention):
    """Attention across the streams, then a gate on each token, set by what it and the whole window hold."""

    def __init__(self, settings: FusionSettings, streams: Sequence[str]) -> None:
        super().__init__(settings, streams)
        self.own, self.whole = nn.Linear(settings.dim, 1), nn.Linear(settings.dim, 1)

    def forward(self, streams: Streams) -> tuple[Tensor, Tensor]:
        states, shares, _ = self.attend(streams)
        gates = shares * (self.own(states).squeeze(-1) + self.whole(masked_mean(states, shares))).sigmoid()
        return masked_mean(states, gates), gates


class Concat(nn.Module):
    def __init__(self, settings: FusionSettings, streams: Sequence[str]) -> None:
        super().__init__()
        self.mix = _perceptron(len(streams) * settings.dim, settings)

    def forward(self, streams: Streams) -> Tensor:
        means, shares = pooled(streams)
        return self.mix((means * shares.unsqueeze(-1)).flatten(1))


class Bilinear(nn.Module):
    """Hate-CLIPper's interactions: the outer product of each pair of streams, beside their mean."""

    def __init__(self, settings: FusionSettings, streams: Sequence[str]) -> None:
        super().__init__()
        self.pairs = list(combinations(range(len(streams)), 2))
        self.narrow = nn.Linear(settings.dim, _BILINEAR_RANK, bias=False)
        self.mix = _perceptron(len(self.pairs) * _BILINEAR_RANK**2, settings) if self.pairs else None

    def forward(self, streams: Streams) -> Tensor:
        means, shares = pooled(streams)
        if self.mix is None:
            return means[:, 0]
        unit = nn.functional.normalize(self.narrow(means), dim=-1, eps=1e-6) * _BILINEAR_RANK**0.5
        products = [(unit[:, one, :, None] * unit[:, other, None, :]).flatten(1) for one, other in self.pairs]
        return masked_mean(means, shares) + self.mix(torch.cat(products, 1))


class Late(nn.Module):
    """No stream sees another. As the head is linear, the post's logits are the mean of theirs."""

    def __init__(self, settings: FusionSettings, streams: Sequence[str]) -> None:
        super().__init__()

    def forward(self, streams: Streams) -> Tensor:
        return masked_mean(*pooled(streams))


class Early(nn.Module):
    """VisualBERT's way: a pretrained text transformer's first layers read word embeddings and regions as one text."""

    def __init__(self, settings: FusionSettings, model: Any) -> None:
        super().__init__()
        layers = getattr(getattr(model, "encoder", None), "layer", None)
        if layers is None or settings.layers > len(layers):
            raise InputError(f"Early fusion needs a text backbone like BERT, with at least {settings.layers} layers.")
        self.backbone = layers[: settings.layers].train()
        self.dim: int = model.config.hidden_size

    def forward(self, streams: Streams) -> Tensor:
        states, shares = _joined(streams)
        for layer in self.backbone:
            output = layer(states, _bias(shares)[:, None, None])
            states = output[0] if isinstance(output, tuple) else output
        return masked_mean(states, shares)
