"""Any Hugging Face text encoder as a torch module: frozen, with LoRA, or fully tuned."""

from pathlib import Path
from typing import Any

import regex
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from hatesift.core.errors import InputError
from hatesift.core.recipe import TextSettings
from hatesift.encoders import hub
from hatesift.encoders.text.tokens import load_tokenizer


class TextNetwork(nn.Module):
    """Embeds a window of tokens as one vector, and gives each token a logit for carrying the label."""

    def __init__(self, settings: TextSettings, weights: Path | None, attention: str = "sdpa") -> None:
        super().__init__()
        self.backbone = hub.load_model(hub.fetch(settings), attn_implementation=attention)
        if hasattr(self.backbone, "pooler"):
            self.backbone.pooler = None
        self.words: nn.Embedding = self.backbone.get_input_embeddings()
        self.dim: int = self.backbone.config.hidden_size
        # Column 0 weighs tokens for pooling and starts as a plain mean. Column 1 is the rationale.
        self.marker = nn.Linear(self.dim, 2)
        nn.init.zeros_(self.marker.weight)
        nn.init.zeros_(self.marker.bias)

        # Named before layers are dropped or wrapped, so that stored weights keep the backbone's own names.
        named = {name: weight for name, weight in self.named_parameters() if weight is not self.words.weight}
        self._changed_rows: set[int] = set()
        self._inherited = self._load(weights, named) if weights else set()
        if settings.layers is not None:
            _keep_layers(self.backbone, settings.layers)
        kept = {id(weight) for weight in self.parameters()}
        self._named = {name: weight for name, weight in named.items() if id(weight) in kept}
        self._settings = settings
        self.requires_grad_(False)
        self.row_changes: nn.Embedding | None = None

    @torch.no_grad()
    def _load(self, weights: Path, named: dict[str, nn.Parameter]) -> set[str]:
        stored = load_file(weights)
        ids, rows = stored.pop("word_ids"), stored.pop("word_rows")
        self.words.weight[ids] = rows.float()
        self._changed_rows.update(ids.tolist())
        for name, value in stored.items():
            named[name].copy_(value)
        return set(stored)

    def unfreeze(self) -> None:
        """Readies for training what the settings say to tune."""
        if self._settings.tuning == "lora":
            from peft import LoraConfig, inject_adapter_in_model

            rank = self._settings.lora_rank
            inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear"), self.backbone)
        else:
            self.backbone.requires_grad_(True)
        for module in self.backbone.modules():
            if isinstance(module, nn.Embedding):
                module.requires_grad_(False)
            if isinstance(module, nn.Dropout) and self._settings.dropout is not None:
                module.p = self._settings.dropout
        self.marker.requires_grad_(True)
        if scripts := self._settings.tuned_scripts:
            pattern = regex.compile("|".join(rf"\p{{{script}}}" for script in scripts))
            ids = sorted(
                id for token, id in load_tokenizer(self._settings).get_vocab().items() if pattern.search(token)
            )
            slots = torch.zeros(self.words.num_embeddings, dtype=torch.long)
            slots[ids] = torch.arange(1, len(ids) + 1)
            self.register_buffer("slots", slots, persistent=False)
            self.row_changes = nn.Embedding(len(ids) + 1, self.words.embedding_dim, padding_idx=0)
            nn.init.zeros_(self.row_changes.weight)
            self._changed_rows.update(ids)

    def embed(self, ids: Tensor) -> Tensor:
        rows = self.words(ids)
        return rows if self.row_changes is None else rows + self.row_changes(self.get_buffer("slots")[ids])

    def forward(self, rows: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Maps word embeddings [windows, tokens, width] to [windows, dim] and [windows, tokens]. False is padding."""
        states = self.backbone(inputs_embeds=rows.float(), attention_mask=mask).last_hidden_state
        # A product and a sum, where a matrix product would be rounded to int8.
        weights, rationale = (
            (states * row).sum(-1) + bias for row, bias in zip(*self.marker.parameters(), strict=True)
        )
        if mask is not None:
            weights = weights.masked_fill(~mask, -torch.inf)
        return (states * weights.softmax(-1).unsqueeze(-1)).sum(1), rationale

    @torch.no_grad()
    def learned(self) -> dict[str, Tensor]:
        """What differs from the backbone as published, in half precision. LoRA is merged in, which ends training."""
        merged = set()
        for module in self.backbone.modules():
            if hasattr(module, "lora_A"):
                module.merge()
                merged.add(id(module.base_layer.weight))
        state = {
            name: weight.half().cpu()
            for name, weight in self._named.items()
            if weight.requires_grad or id(weight) in merged or name in self._inherited
        }
        ids = torch.tensor(sorted(self._changed_rows), dtype=torch.long, device=self.words.weight.device)
        return {**state, "word_ids": ids.cpu(), "word_rows": self.embed(ids).half().cpu()}


def _keep_layers(backbone: Any, layers: list[int]) -> None:
    config = backbone.config
    depth = config.num_hidden_layers
    stacks = [module for module in backbone.modules() if isinstance(module, nn.ModuleList) and len(module) == depth]
    if not stacks or not layers or max(layers) >= depth:
        raise InputError(f"text.layers must name some of the backbone's layers, from 0 to {depth - 1}.")
    for index in reversed(range(depth)):
        if index not in layers:
            del stacks[0][index]
    config.num_hidden_layers = len(stacks[0])
