"""The text encoder as a torch module: a Hugging Face backbone or word vectors, and perhaps layers on top."""

from pathlib import Path
from typing import Any

import regex
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from hatesift.core.errors import InputError
from hatesift.core.sections.classes import class_named
from hatesift.core.sections.text import TextSettings
from hatesift.encoders import hub
from hatesift.encoders.text.narrow import resize
from hatesift.encoders.text.tokens import load_tokenizer


class TextNetwork(nn.Module):
    """Embeds a window of tokens as one vector, and gives each token a logit for carrying the label."""

    def __init__(self, settings: TextSettings, weights: Path | None, attention: str = "sdpa") -> None:
        super().__init__()
        stored = load_file(weights) if weights else {}
        self.backbone: Any = None
        if settings.vectors:
            self.words = nn.Embedding(*stored["word_rows"].shape)
            self.dim: int = self.words.embedding_dim
        else:
            self.backbone = _load_backbone(settings, attention)
            self.words, self.dim = self.backbone.get_input_embeddings(), self.backbone.config.hidden_size
        self.top: Any = None
        if top := class_named("text", settings.top):
            self.top = top(self.dim, settings.units, settings.dropout or 0.0)
            self.dim = self.top.dim
        # Column 0 weighs tokens for pooling and starts as a plain mean. Column 1 is the rationale.
        self.marker = nn.Linear(self.dim, 2)
        nn.init.zeros_(self.marker.weight)
        nn.init.zeros_(self.marker.bias)

        # Named before layers are dropped or wrapped, so that stored weights keep the backbone's own names.
        named = {name: weight for name, weight in self.named_parameters() if weight is not self.words.weight}
        self._changed_rows: set[int] = set()
        self._inherited = self._load(stored, named) if stored else set()
        if settings.layers is not None:
            _keep_layers(self.backbone, settings.layers)
        kept = {id(weight) for weight in self.parameters()}
        self._named = {name: weight for name, weight in named.items() if id(weight) in kept}
        self._settings = settings
        self.requires_grad_(False)
        self.row_changes: nn.Embedding | None = None

    @torch.no_grad()
    def _load(self, stored: dict[str, Tensor], named: dict[str, nn.Parameter]) -> set[str]:
        ids, rows = stored.pop("word_ids"), stored.pop("word_rows")
        self.words.weight[ids] = rows.float()
        self._changed_rows.update(ids.tolist())
        # A narrowed backbone is known by the shapes of its weights.
        for name, module in self.backbone.named_modules(prefix="backbone") if self.backbone else ():
            if (
                isinstance(module, nn.Linear)
                and stored.get(f"{name}.weight", module.weight).shape != module.weight.shape
            ):
                resize(module, stored[f"{name}.weight"], stored[f"{name}.bias"])
        # A model that this one starts from may have had another top, which is then left behind with its marker.
        if any(name not in named or named[name].shape != value.shape for name, value in stored.items()):
            stored = {name: value for name, value in stored.items() if name.startswith("backbone.")}
        for name, value in stored.items():
            named[name].copy_(value)
        return set(stored)

    def unfreeze(self) -> None:
        """Readies for training what the settings say to tune."""
        self.marker.requires_grad_(True)
        if self.top:
            self.top.requires_grad_(True)
        if self._settings.vectors:
            self.words.requires_grad_(self._settings.tuning == "full")
        elif self._settings.tuning != "frozen":
            self._unfreeze_backbone()

    def _unfreeze_backbone(self) -> None:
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
        """Maps word embeddings [windows, tokens, width] to [windows, dim] and [windows, tokens]. False is padding.

        With the top `tokens`, the first is not pooled: [windows, tokens, dim].
        """
        states = rows.float()
        if self.backbone:
            states = self.backbone(inputs_embeds=states, attention_mask=mask).last_hidden_state
        if self.top:
            states = self.top(states, mask)
        # A product and a sum, where a matrix product would be rounded to int8.
        weights, rationale = (
            (states * row).sum(-1) + bias for row, bias in zip(*self.marker.parameters(), strict=True)
        )
        if self._settings.top == "tokens":
            return states, rationale
        if mask is not None:
            weights = weights.masked_fill(~mask, -torch.inf)
        return (states * weights.softmax(-1).unsqueeze(-1)).sum(1), rationale

    @torch.no_grad()
    def learned(self) -> dict[str, Tensor]:
        """What differs from the backbone as published, in half precision. LoRA is merged in, which ends training."""
        merged = set()
        for module in self.backbone.modules() if self.backbone else ():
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


class FromIds(nn.Module):
    """The network with its table of words, so that only ids cross to a GPU."""

    def __init__(self, network: TextNetwork) -> None:
        super().__init__()
        self.network = network
        network.words.half()  # As the compiled form holds it.

    def forward(self, ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return self.network(self.network.words(ids), mask)


def _load_backbone(settings: TextSettings, attention: str) -> Any:
    model = hub.load_model(hub.fetch(settings), attn_implementation=attention)
    if hasattr(model, "text_model"):
        return _Tower(model.text_model)
    if hasattr(model, "pooler"):
        model.pooler = None
    return model


class _Tower(nn.Module):
    """The text half of a model in the CLIP family. It takes only ids, so its table is bypassed."""

    def __init__(self, tower: Any) -> None:
        super().__init__()
        self.tower, self.config = tower, tower.config
        self._table = [tower.embeddings.token_embedding]
        tower.embeddings.token_embedding = _Given()

    def get_input_embeddings(self) -> nn.Embedding:
        return self._table[0]

    def forward(self, inputs_embeds: Tensor, attention_mask: Tensor | None) -> Any:
        self.tower.embeddings.token_embedding.rows = inputs_embeds
        ids = inputs_embeds.new_zeros(inputs_embeds.shape[:2], dtype=torch.long)
        output = self.tower(input_ids=ids, attention_mask=attention_mask)
        self.tower.embeddings.token_embedding.rows = None
        return output


class _Given(nn.Module):
    rows: Tensor | None = None

    def forward(self, _: Tensor) -> Tensor | None:
        return self.rows


def _keep_layers(backbone: Any, layers: list[int]) -> None:
    config = backbone.config
    depth = config.num_hidden_layers
    stacks = [module for module in backbone.modules() if isinstance(module, nn.ModuleList) and len(module) == depth]
    if not stacks or max(layers, default=0) >= depth:
        raise InputError(f"text.layers must name some of the backbone's layers, from 0 to {depth - 1}.")
    for index in reversed(range(depth)):
        if index not in layers:
            del stacks[0][index]
    config.num_hidden_layers = len(stacks[0])
