"""Whisper's step of writing as one CUDA graph. Launched one by one, its kernels would leave the GPU idle."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from hatesift.encoders.audio.whisper_network import Step


class Replay:
    """A graph needs tensors that keep their shapes and places, so this holds one window at a time."""

    @torch.no_grad()
    def __init__(self, step: Step, device: str) -> None:
        on_gpu, config = device != "cpu", step.decoder.config
        self._step = step.to(device, torch.float16 if on_gpu else torch.float32).eval()
        heads, like = config.decoder_attention_heads, step.to_words
        self._heard, self._past = (
            [like.new_zeros(1, heads, length, config.d_model // heads) for _ in range(2 * config.decoder_layers)]
            for length in (config.max_source_positions, config.max_target_positions)
        )
        self._token, self._place = like.new_zeros(1, 1, dtype=torch.long), like.new_zeros(1, dtype=torch.long)
        self._audible = like.new_ones(1, config.max_source_positions, dtype=torch.bool)
        self._logits = like.new_zeros(config.vocab_size, dtype=torch.float32)
        self._run = _captured(self._advance) if on_gpu else self._advance

    @torch.no_grad()
    def start(self, heard: Sequence[Tensor]) -> None:
        length = heard[0].shape[2]
        for held, each in zip(self._heard, heard, strict=True):
            held[:, :, :length] = each
        self._audible[:, :length], self._audible[:, length:] = True, False
        self._place.zero_()

    @torch.no_grad()
    def write(self, tokens: Sequence[int]) -> np.ndarray:
        for token in tokens:
            self._token.fill_(token)
            self._run()
        return self._logits.to("cpu", copy=True).numpy()

    def _advance(self) -> None:
        held = {"heard": self._heard, "past": self._past}
        inputs = {f"{kind}{at}": each for kind, own in held.items() for at, each in enumerate(own)}
        logits, *past = self._step(tokens=self._token, place=self._place, audible=self._audible, **inputs)
        for own, each in zip(self._past, past, strict=True):
            own.index_copy_(2, self._place, each[:, :, -1:])
        self._place += 1
        self._logits.copy_(logits[0, 0])


def _captured(work: Callable[[], None]) -> Callable[[], None]:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        work()  # What is set up on first use cannot be captured.
    # Other encoders may be using the GPU from their own threads.
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        work()
    return graph.replay
