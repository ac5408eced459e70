"""Whisper's two halves as torch modules that can be compiled: one hears a window, and one takes a step of writing."""

from typing import Any

import torch
from torch import Tensor, nn


def encoded(encoder: Any, features: Tensor) -> Tensor:
    """Maps [1, mels, frames] to [1, states, dim]. The library's own pass takes nothing but 30 s."""
    gelu = nn.functional.gelu
    states = gelu(encoder.conv2(gelu(encoder.conv1(features)))).transpose(1, 2)
    states = states + encoder.embed_positions(torch.arange(states.shape[1], device=states.device))
    for layer in encoder.layers:
        attention, own = layer.self_attn, layer.self_attn_layer_norm(states)
        states = states + _attend(attention, own, *_keys_and_values(attention, own))
        states = states + _feed_forward(layer, states)
    return encoder.layer_norm(states)


class Hearing(nn.Module):
    """Gives, for each layer of the decoder, the keys and then the values of a window."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.encoder = model.encoder
        self.attentions = nn.ModuleList(layer.encoder_attn for layer in model.decoder.layers)

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        states = encoded(self.encoder, features)
        return tuple(each for attention in self.attentions for each in _keys_and_values(attention, states))


class Step(nn.Module):
    """Maps `tokens` [1, count] to the logits of the next one, and gives the keys and values of all tokens so far.

    `heard0`, `heard1` and so on are what `Hearing` gave, and `past0` and so on what the last step did. If those are
    padded, there is one token, `place` is its position, and `audible` marks what was heard.
    """

    to_words: Tensor

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.decoder = model.decoder
        self.register_buffer("to_words", model.decoder.embed_tokens.weight.detach().T.contiguous())

    def forward(self, **inputs: Tensor) -> tuple[Tensor, ...]:
        tokens, start, past = inputs["tokens"], inputs["past0"].shape[2], []
        columns = torch.arange(start + tokens.shape[1], device=tokens.device)
        places = inputs.get("place", columns[start:])
        states = self.decoder.embed_tokens(tokens) + self.decoder.embed_positions.weight[places]
        if "place" in inputs:
            mask = ((columns < places) | (columns == start))[None, :]
        else:
            mask = columns[None, :] <= places[:, None]
        for index, layer in enumerate(self.decoder.layers):
            pair, own = (2 * index, 2 * index + 1), layer.self_attn_layer_norm(states)
            new = zip(pair, _keys_and_values(layer.self_attn, own), strict=True)
            past += [torch.cat([inputs[f"past{at}"], each], 2) for at, each in new]
            states = states + _attend(layer.self_attn, own, past[-2], past[-1], mask)
            keys, values = (inputs[f"heard{at}"] for at in pair)
            own = layer.encoder_attn_layer_norm(states)
            states = states + _attend(layer.encoder_attn, own, keys, values, inputs.get("audible"))
            states = states + _feed_forward(layer, states)
        return self.decoder.layer_norm(states[:, -1:]) @ self.to_words, *past


def _heads(attention: Any, states: Tensor) -> Tensor:
    return states.unflatten(-1, (attention.num_heads, attention.head_dim)).transpose(1, 2)


def _keys_and_values(attention: Any, states: Tensor) -> tuple[Tensor, Tensor]:
    return _heads(attention, attention.k_proj(states)), _heads(attention, attention.v_proj(states))


def _attend(attention: Any, states: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None) -> Tensor:
    found = nn.functional.scaled_dot_product_attention(_heads(attention, attention.q_proj(states)), keys, values, mask)
    return attention.out_proj(found.transpose(1, 2).flatten(2))


def _feed_forward(layer: Any, states: Tensor) -> Tensor:
    return layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(states))))
