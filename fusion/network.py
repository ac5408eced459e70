"""The trainable network above the frozen features: a top for each stream, their fusion, and the heads."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from hatesift.core.reading import ASIDES, SOURCES, Stream
from hatesift.core.recipe import Recipe
from hatesift.core.sections.classes import class_named
from hatesift.core.sections.media import SECTION_OF
from hatesift.encoders import hub
from hatesift.fusion.kinds import Early, Streams, pooled


class VectorTop(nn.Module):
    """Makes a token of each vector."""

    def __init__(self, width: int, dim: int, dropout: float) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, dim))

    def forward(self, vectors: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return self.project(vectors), mask


class _AsTheyAre(nn.Module):
    def forward(self, vectors: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return vectors, mask


def _top(recipe: Recipe, stream: Stream, width: int, dim: int) -> nn.Module:
    if stream == "words" and recipe.fusion.kind == "early":
        return _AsTheyAre()
    if stream not in SECTION_OF:
        # Extras are few, and each says something of its own, so none is dropped.
        return VectorTop(width, dim, 0.0 if stream == "extras" else recipe.fusion.dropout)
    section = SECTION_OF[stream]
    return class_named(section, getattr(recipe, section).top)(width, dim, recipe.fusion.dropout)


class Standardize(nn.Module):
    """Frozen features share a large mean, beside which what tells posts apart is small."""

    mean: Tensor
    spread: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))

    @classmethod
    def fitted(cls, rows: Tensor) -> Standardize:
        module = cls(rows.shape[1])
        if len(rows) > 1:
            # The floor keeps a feature that hardly varies in training from blowing up on other posts.
            module.mean, module.spread = rows.mean(0), rows.std(0).clamp(min=0.1 * rows.std().item() + 1e-6)
        return module

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.spread


class Fused(NamedTuple):
    logits: Tensor  # [windows, keys]
    attention: Tensor  # [windows, streams], summing to one
    vector: Tensor  # [windows, dim]
    # What each stream says alone, [windows, streams, keys], and whether it is there, [windows, streams].
    alone: Tensor
    present: Tensor


class FusionNetwork(nn.Module):
    def __init__(self, recipe: Recipe, widths: Mapping[Stream, int], outputs: int) -> None:
        super().__init__()
        settings = self.settings = recipe.fusion
        self.fuse: nn.Module
        if settings.kind == "early" and recipe.text:
            self.fuse = Early(settings, hub.load_model(hub.fetch(recipe.text), attn_implementation="eager"))
            dim = self.fuse.dim
        else:
            self.fuse = class_named("fusion", settings.kind)(settings, list(widths))
            dim = settings.dim
        self.standardize = nn.ModuleDict({stream: Standardize(width) for stream, width in widths.items()})
        self.tops = nn.ModuleDict({stream: _top(recipe, stream, width, dim) for stream, width in widths.items()})
        # Starts at zero, so that words from a source that training never showed are read as plain words.
        self.sources = nn.Parameter(torch.zeros(len(SOURCES), dim), requires_grad=settings.kind != "apart")
        self.head = nn.Linear(dim, outputs)

    def load(self, weights: Path) -> None:
        # Format 1 had one kind of fusion, whose blocks stood at the top.
        stored = {f"fuse.{name}" if name.startswith("blocks.") else name: v for name, v in load_file(weights).items()}
        self.load_state_dict(stored)

    def forward(self, **inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Maps each stream's [windows, steps, width] and its mask, False on padding, to logits and attention."""
        return self.fused(inputs)[:2]

    def fused(self, inputs: Mapping[str, Tensor]) -> Fused:
        streams = self._streams(inputs)
        result = self.fuse(streams)
        means, shares = pooled(streams)
        vector, attention = result, shares
        if isinstance(result, tuple):
            vector, drawn = result
            by_stream = drawn.split([tokens.shape[1] for tokens, _ in streams.values()], 1)
            attention = torch.stack([each.sum(1) for each in by_stream], 1)
        alone, present = self.head(means), shares > 0
        logits = _median(alone, present) if self.settings.kind == "majority" else self.head(vector)
        return Fused(logits, attention / attention.sum(1, keepdim=True).clamp(min=1e-6), vector, alone, present)

    def _streams(self, inputs: Mapping[str, Tensor]) -> Streams:
        found = {
            stream: top(self.standardize[stream](inputs[stream]), inputs[f"{stream}_mask"])
            for stream, top in self.tops.items()
        }
        masks = [mask for _, mask in found.values()]
        masks = self._drop_streams(masks) if self.training else masks
        weights: Mapping[Any, float] = self.settings.weights
        return {
            name: (
                tokens + self.sources[inputs["sources"]] if name == "words" else tokens,
                mask * weights.get(name, 1.0),
            )
            for (name, (tokens, _)), mask in zip(found.items(), masks, strict=True)
        }

    def _drop_streams(self, masks: list[Tensor]) -> list[Tensor]:
        """Hides whole streams at random, but never all of the post's own that a window has."""
        present = torch.stack([mask.any(1) for mask in masks], 1)
        kept = present & (torch.rand_like(present, dtype=torch.float) >= self.settings.modality_dropout)
        own = [index for index, stream in enumerate(self.tops) if stream not in ASIDES]
        kept |= ~kept[:, own].any(1, keepdim=True)
        return [mask & kept[:, index, None] for index, mask in enumerate(masks)]


def _median(alone: Tensor, present: Tensor) -> Tensor:
    """Above zero when most of the streams that are there say yes. In a tie, the surer side wins."""
    ordered = alone.masked_fill(~present.unsqueeze(-1), 1e4).sort(1).values
    count = present.sum(1).clamp(min=1)[:, None, None].expand(-1, 1, alone.shape[2])
    middle = (ordered.gather(1, (count - 1) // 2) + ordered.gather(1, count // 2)).squeeze(1) / 2
    return middle * present.any(1, keepdim=True)
