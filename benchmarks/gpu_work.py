"""What gpu.py times. It copies the product's steps, since it must run where hatesift is not installed."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import transformers
from gpu_models import END, NO_TIMES, PROMPT, SUPPRESSED, Pixels, Text, whisper
from torch import Tensor, nn

if TYPE_CHECKING:
    from gpu import Row

Step = Callable[..., tuple[Tensor, ...]]
# Posts of any length are sorted, run this many at a time, and padded to a multiple of that many tokens.
_CHUNK, _MULTIPLE = 128, 16
_TASK_KEYS, _LONGEST_TRANSCRIPT = 10, 224


def graphed(step: Step) -> Step:
    """Captures a CUDA graph for each shape. They share their memory, so outputs last only until the next call."""
    graphs, pool, stream = {}, torch.cuda.graph_pool_handle(), _side_stream()

    def replay(*inputs: Tensor) -> tuple[Tensor, ...]:
        if (shapes := tuple(each.shape for each in inputs)) not in graphs:
            held, graph = [each.clone() for each in inputs], torch.cuda.CUDAGraph()
            # What is set up on first use cannot be captured.
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(2):
                    step(*held)
            torch.cuda.current_stream().wait_stream(stream)
            with torch.cuda.graph(graph, pool, stream):
                graphs[shapes] = graph, held, step(*held)
        graph, held, outputs = graphs[shapes]
        for place, each in zip(held, inputs, strict=True):
            place.copy_(each)
        graph.replay()
        return outputs

    return replay


@cache
def _side_stream() -> torch.cuda.Stream:
    """One for all rows, since cuBLAS keeps a workspace for each."""
    return torch.cuda.Stream()


class Work:
    """Builds a model, draws batches for it, and runs one. Every variant gets the same weights and batches."""

    def __init__(self, row: Row, device: str, tiny: bool) -> None:
        self.size, self.variant, self.device, self.tiny = row.size, row.variant, device, tiny
        self.name, self.static = row.work, row.variant.graphs or row.variant.compiled
        # A capture in inference mode can leave tensors behind that a later one, in training, may not change.
        self.no_gradients = torch.no_grad if self.static else torch.inference_mode
        torch.manual_seed(0)
        with torch.device(device):
            self.build()

    def build(self) -> None:
        raise NotImplementedError

    def draw(self, random: np.random.Generator) -> list[Any]:
        raise NotImplementedError

    def run(self, batch: Any) -> np.ndarray:
        raise NotImplementedError

    def frozen(self, module: nn.Module) -> Any:
        self.dtype = torch.float16 if self.variant.half and not self.variant.autocast else torch.float32
        return module.to(self.dtype).eval().requires_grad_(False)

    def sped_up(self, step: Step, *, dynamic: bool) -> Step:
        step = torch.compile(step, dynamic=dynamic) if self.variant.compiled else step
        return graphed(step) if self.variant.graphs else step

    def infer(self, step: Step, *arrays: np.ndarray) -> np.ndarray:
        tensors = [torch.from_numpy(array).to(self.device) for array in arrays]
        with self.no_gradients(), torch.autocast(self.device, torch.float16, enabled=self.variant.autocast):
            outputs = step(*tensors)
        first, *_ = (output.float().cpu().numpy() for output in outputs)
        return first

    def lengths(self, random: np.random.Generator, count: int) -> np.ndarray:
        """Most posts are short, and a window ends at 96 tokens."""
        return random.lognormal(np.log(24), 0.65, count).clip(4, 96).astype(int)


class TextWork(Work):
    """encoders/text/encoder.py: word embeddings in, and a vector for each post out."""

    def build(self) -> None:
        self.model = self.frozen(Text(self.name, self.variant.attention, self.tiny))
        self.step = self.sped_up(self.model, dynamic=True)

    def draw(self, random: np.random.Generator) -> list[Any]:
        def post(length: int) -> np.ndarray:
            return random.normal(0, 0.05, (length, self.model.dim)).astype(np.float16)

        count = 16 if self.size == 1 and not self.tiny else 2
        return [[post(length) for length in self.lengths(random, self.size)] for _ in range(count)]

    def run(self, batch: list[np.ndarray]) -> np.ndarray:
        lengths = np.array([len(post) for post in batch])
        vectors = np.zeros((len(batch), self.model.dim), np.float32)
        for own in np.split(lengths.argsort(), range(_CHUNK, len(batch), _CHUNK)):
            mask = _mask(lengths[own])
            rows = np.zeros((*mask.shape, self.model.dim), np.float16)
            rows[mask] = np.concatenate([batch[at] for at in own])
            vectors[own] = self.infer(self.step, rows, mask)
        return vectors


def _mask(lengths: np.ndarray) -> np.ndarray:
    return np.arange(lengths.max() + -lengths.max() % _MULTIPLE) < lengths[:, None]


class PixelWork(Work):
    """encoders/image/pixel_network.py: bytes in, and a vector for each picture out."""

    def build(self) -> None:
        self.model = self.frozen(Pixels(self.variant.attention, self.tiny))
        self.step = self.sped_up(self.model, dynamic=False)

    def draw(self, random: np.random.Generator) -> list[Any]:
        return list(random.integers(0, 256, (2, self.size, 3, self.model.side, self.model.side), np.uint8))

    def run(self, batch: np.ndarray) -> np.ndarray:
        return self.infer(self.step, batch)


class SpeechEncoderWork(Work):
    """Whisper's encoder on its longest window, of 30 s."""

    def build(self) -> None:
        self.model = self.frozen(whisper(self.variant.attention, self.tiny).get_encoder())
        # The states stay on the GPU for the decoder, so only a few are fetched, to compare.
        self.step = self.sped_up(
            lambda mels: (self.model(mels.to(self.dtype)).last_hidden_state[:, ::100],), dynamic=False
        )

    def draw(self, random: np.random.Generator) -> list[Any]:
        config = self.model.config
        return list(random.random((2, self.size, config.num_mel_bins, 2 * config.max_source_positions), np.float32))

    def run(self, batch: np.ndarray) -> np.ndarray:
        return self.infer(self.step, batch)


class SpeechDecoderWork(Work):
    """Whisper's greedy search. It is fed drawn tokens, since on random weights each variant would choose others."""

    def build(self) -> None:
        self.model = self.frozen(whisper(self.variant.attention, self.tiny))
        self.config, self.cache = self.model.config, None
        # Graphs need a cache whose tensors stay where they are.
        if self.static:
            most = _LONGEST_TRANSCRIPT, self.config.max_source_positions
            self.cache = transformers.EncoderDecoderCache(*(transformers.StaticCache(self.config, n) for n in most))
        self.step = self.sped_up(self.logits, dynamic=False)

    def logits(self, ids: Tensor) -> tuple[Tensor]:
        output = self.model(encoder_outputs=(self.encoded,), decoder_input_ids=ids, cache=self.cache, use_cache=True)
        self.cache = output.cache
        return (output.logits[:, -1].float(),)

    def draw(self, random: np.random.Generator) -> list[Any]:
        shape = self.size, self.config.max_source_positions, self.config.d_model
        return [
            (
                torch.from_numpy(random.standard_normal(shape, np.float32)).to(self.device, self.dtype),
                random.integers(END + 1, self.config.vocab_size, (length, self.size, 1)).tolist(),
            )
            for length in random.integers(*((1, 3) if self.tiny else (8, 40)), 2)
        ]

    def run(self, batch: tuple[Tensor, list]) -> np.ndarray:
        encoded, tokens = batch
        with self.no_gradients(), torch.autocast(self.device, torch.float16, enabled=self.variant.autocast):
            return self.decode(encoded, tokens)

    def decode(self, encoded: Tensor, tokens: list) -> np.ndarray:
        self.encoded, found = encoded, []
        if self.static:
            self.cache.reset()
        else:
            self.cache = None
        [scores] = self.logits(torch.tensor([PROMPT] * len(encoded), device=self.device))
        for fed in tokens:
            scores[:, [*SUPPRESSED, NO_TIMES]] = -torch.inf
            log_odds, best = scores.log_softmax(1).max(1)
            # The product waits for both, to know when to stop.
            found.append(log_odds.tolist())
            best.tolist()
            [scores] = self.step(torch.tensor(fed, device=self.device))
        return np.array(found)


class TrainWork(Work):
    """`Trainer._step` of pipelines/training/fit.py, tuning a text encoder under a linear head."""

    def build(self) -> None:
        self.model = Text(self.name, self.variant.attention, self.tiny).train()
        self.head = nn.Linear(self.model.dim, _TASK_KEYS)
        self.weights = [each for each in (*self.model.parameters(), *self.head.parameters()) if each.requires_grad]
        self.optimizer = torch.optim.AdamW(self.weights, 2e-5, fused=True)
        old = self.device == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)
        self.dtype = torch.float16 if old else torch.bfloat16
        self.scaler = torch.amp.GradScaler(self.device, enabled=old and self.variant.half)
        self.encode = torch.compile(self.model, dynamic=True) if self.variant.compiled else self.model
        # The optimizer stays outside the graph, so that capturing one teaches the model nothing.
        self.step = graphed(self.gradients) if self.variant.graphs else self.gradients

    def gradients(self, ids: Tensor, mask: Tensor, targets: Tensor) -> tuple[Tensor, ...]:
        self.optimizer.zero_grad()
        with torch.autocast(self.device, self.dtype, enabled=self.variant.half):
            vectors, _ = self.encode(self.model.backbone.get_input_embeddings()(ids), mask)
        logits = self.head(vectors.float())
        loss = nn.functional.binary_cross_entropy_with_logits(logits, targets)
        self.scaler.scale(loss).backward()
        return loss.detach(), *(weight.grad for weight in self.weights)

    def draw(self, random: np.random.Generator) -> list[Any]:
        count, batches = 2 if self.tiny else 8, []
        buckets = np.sort(self.lengths(random, 100 * self.size)).reshape(100, self.size)
        for at in random.permutation(count):
            lengths = buckets[100 * at // count + random.integers(100 // count)]
            mask = _mask(lengths)
            ids = np.zeros(mask.shape, np.int64)
            ids[mask] = random.integers(1, self.model.backbone.config.vocab_size, mask.sum())
            batches.append((ids, mask, (random.random((self.size, _TASK_KEYS)) < 0.2).astype(np.float32)))
        return batches

    def run(self, batch: tuple[np.ndarray, ...]) -> np.ndarray:
        loss, *gradients = self.step(*(torch.from_numpy(array).to(self.device) for array in batch))
        if self.variant.graphs:
            for weight, gradient in zip(self.weights, gradients, strict=True):
                weight.grad = gradient
        self.scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self.weights, 1.0, foreach=True)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return np.array([loss.item()])


WORKS = {
    "text-starter": TextWork,
    "text-base": TextWork,
    "pixels": PixelWork,
    "speech-encoder": SpeechEncoderWork,
    "speech-decoder": SpeechDecoderWork,
    "train-starter": TrainWork,
    "train-base": TrainWork,
}
