"""Whisper's greedy search, over its network: compiled to int8 on a CPU, and in half precision on a GPU."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hatesift.encoders import hub, runtime

# The first time that is given may be this many ticks in.
_FIRST_TICKS = 50
# Takes the next tokens, and gives the logits of the one after them.
Write = Callable[[list[int]], np.ndarray]


class Network:
    def __init__(self, folder: Path, revision: str | None, threads: int) -> None:
        config = hub.config_in(folder)
        heads, self._count = config["decoder_attention_heads"], 2 * config["decoder_layers"]
        self._nothing = np.zeros((1, heads, 0, config["d_model"] // heads), np.float32)
        self._replay: Any = None
        self._turn = threading.Lock()

        def halves() -> tuple[Any, Any]:
            from hatesift.encoders.audio.whisper_network import Hearing, Step

            return Hearing(model := hub.load_model(folder)), Step(model)

        def compile_into(target: Path) -> None:
            import torch

            hearing, step = halves()
            sound = {"features": torch.zeros(1, config["num_mel_bins"], 200)}
            runtime.export(hearing, sound, {"features": [2]}, "int8", target / "hearing.onnx")
            example = {
                f"{kind}{at}": torch.zeros(1, heads, length, self._nothing.shape[3])
                for kind, length in (("heard", 100), ("past", 5))
                for at in range(self._count)
            }
            free = dict.fromkeys(example, (2,)) | {"tokens": (1,)}
            example["tokens"] = torch.zeros(1, 3, dtype=torch.long)
            runtime.export(step, example, free, "int8", target / "step.onnx")

        if runtime.has_gpu():
            from hatesift.encoders.audio.whisper_replay import Replay

            hearing, step = halves()
            self._hear = runtime.eager(hearing, runtime.device(), fetch=False)
            self._replay = Replay(step, runtime.device())
        else:
            # The folder, unlike the name, tells one download from the next.
            made = hub.made_once("whisper", [str(folder), revision, runtime.GRAPH_VERSION], compile_into)
            self._hear, self._step = (runtime.compiled(made / f"{half}.onnx", threads) for half in ("hearing", "step"))

    @contextmanager
    def hearing(self, features: np.ndarray) -> Iterator[Write]:
        """Inside the block, one window is written down."""
        heard = self._hear({"features": features})
        if self._replay:
            with self._turn:
                self._replay.start(heard)
                yield self._replay.write
            return
        inputs = {f"heard{at}": each for at, each in enumerate(heard)}
        inputs |= {f"past{at}": self._nothing for at in range(self._count)}

        def write(tokens: list[int]) -> np.ndarray:
            logits, *past = self._step({**inputs, "tokens": np.array([tokens])})
            inputs.update({f"past{at}": each for at, each in enumerate(past)})
            return logits[0, 0]

        yield write


@dataclass(frozen=True)
class Search:
    end: int
    first_time: int
    suppressed: list[int]

    def __call__(self, write: Write, logits: np.ndarray, max_tokens: int) -> tuple[list[int], float]:
        """The tokens, and their mean log odds. They include times, without which Whisper skips more sentences."""
        tokens: list[int] = []
        total = 0.0
        while True:
            scores = logits.copy()
            scores[self.suppressed] = scores[self.end + 1 : self.first_time] = -np.inf
            self._keep_times_in_order(scores, tokens)
            token = int(scores.argmax())
            total -= float(np.log(np.exp(scores - scores[token]).sum()))
            if token == self.end or len(tokens := [*tokens, token]) >= max_tokens:
                return tokens, total / (len(tokens) + 1)
            logits = write([token])

    def _keep_times_in_order(self, scores: np.ndarray, tokens: list[int]) -> None:
        """Each phrase stands between two times, and times never go back."""
        words, times = scores[: self.end], scores[self.first_time :]
        if not tokens:
            words[:] = scores[self.end] = times[_FIRST_TICKS + 1 :] = -np.inf
            return
        opened = tokens[-1] >= self.first_time and (len(tokens) == 1 or tokens[-2] >= self.first_time)
        closed = tokens[-1] >= self.first_time and not opened
        times[: max(tokens) - self.first_time + (not closed)] = -np.inf
        if opened:
            times[:] = -np.inf
        elif closed:
            words[:] = -np.inf
        # A time is likely when all times together are, though no one of them is.
        if not opened and np.logaddexp.reduce(times) > scores[: self.end + 1].max():
            scores[: self.end + 1] = -np.inf
