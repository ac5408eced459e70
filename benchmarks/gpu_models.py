"""The backbones that gpu.py times, with their real shapes and random weights."""

from typing import Any

import torch
import transformers
from torch import Tensor, nn

# Which tokens these are changes no timing. Whisper base suppresses as many.
END, NO_TIMES, PROMPT, SUPPRESSED = 0, 1, [2, 3, 4, 1], list(range(5, 93))
_TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


class Text(nn.Module):
    """`TextNetwork`, over BERT base or the starter's MiniLM-L12-H384 as recipes/starter.yaml narrows it."""

    def __init__(self, work: str, attention: str, tiny: bool) -> None:
        super().__init__()
        starter = work.endswith("starter")
        sizes = {"hidden_size": 384, "intermediate_size": 640, "vocab_size": 250_037} if starter else {}
        config = transformers.BertConfig(
            **({**_TINY, "vocab_size": 100} if tiny else sizes),
            # As in the starter. Without dropout, the variants' losses can be compared.
            hidden_dropout_prob=0.0,
            attention_probs_dropout_prob=0.0,
            attn_implementation=attention,
        )
        self.backbone = transformers.BertModel(config, add_pooling_layer=False)
        self.dim = config.hidden_size
        for layer in self.backbone.encoder.layer if starter else ():
            # Half of the heads.
            heads = layer.attention.self
            heads.query, heads.key, heads.value = (nn.Linear(self.dim, self.dim // 2) for _ in range(3))
            layer.attention.output.dense = nn.Linear(self.dim // 2, self.dim)
        for module in self.backbone.modules():
            if isinstance(module, nn.Embedding):
                module.requires_grad_(False)
        self.marker = nn.Linear(self.dim, 2)

    def forward(self, rows: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Maps word embeddings [posts, tokens, dim] to [posts, dim] and [posts, tokens]. False is padding."""
        states = self.backbone(inputs_embeds=rows.to(self.marker.weight.dtype), attention_mask=mask).last_hidden_state
        weights, rationale = self.marker(states).unbind(-1)
        if mask is not None:
            weights = weights.masked_fill(~mask, -torch.inf)
        return (states * weights.softmax(-1).unsqueeze(-1)).sum(1), rationale


class Pixels(nn.Module):
    """`PixelNetwork`, over SigLIP 2 base's vision tower, whose sizes are the library's defaults."""

    def __init__(self, attention: str, tiny: bool) -> None:
        super().__init__()
        sizes = {**_TINY, "image_size": 32} if tiny else {}
        config = transformers.SiglipVisionConfig(**sizes, attn_implementation=attention)
        self.backbone, self.side = transformers.SiglipVisionModel(config), config.image_size
        self.register_buffer("middle", torch.tensor(127.5))

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        """Maps bytes [pictures, 3, side, side] to [pictures, dim]."""
        return (self.backbone(pixel_values=pixels.to(self.middle.dtype) / self.middle - 1).pooler_output,)


def whisper(attention: str, tiny: bool) -> Any:
    """Whisper base."""
    width, layers, heads, units, words, states = (16, 1, 2, 16, 100, 10) if tiny else (512, 6, 8, 2048, 51_865, 1500)
    halves = {"layers": layers, "attention_heads": heads, "ffn_dim": units}
    config = transformers.WhisperConfig(
        d_model=width,
        vocab_size=words,
        max_source_positions=states,
        **{f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in halves.items()},
        **dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), END),
        attn_implementation=attention,
    )
    return transformers.WhisperForConditionalGeneration(config)
