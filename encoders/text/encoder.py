"""The text encoder at inference: texts in, a vector for each window out."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import numpy as np

from hatesift.core.reading import Passage, Span, TextWindow
from hatesift.core.sections.text import TextSettings
from hatesift.encoders import hub, runtime
from hatesift.encoders.text.tokens import Windower

# On a CPU, a batch this small stays in the core's own cache.
_CPU_TOKENS = 256
_GPU_TOKENS = 32_768
# The chance at which a word is marked. On HateXplain's validation split, a lower one matches the annotators a little
# better, and makes deleting the evidence tell much less.
_MARK_AT = 0.5


class TextEncoder:
    def __init__(self, settings: TextSettings, weights: Path | None, threads: int, *, on_gpu: bool) -> None:
        self._settings = settings
        self._on_gpu = on_gpu
        # Each thread runs batches of its own, which scales better than sharing small matrices between threads.
        self._pool = ThreadPoolExecutor(1 if self._on_gpu else threads)
        if self._on_gpu:
            from hatesift.encoders.text.network import FromIds, TextNetwork

            self._run = runtime.eager(FromIds(TextNetwork(settings, weights)), runtime.device())
        else:
            folder = compile_text(settings, weights)
            # Mapped, so that only the words in use take memory, and all processes share them.
            self._rows = np.asarray(np.load(folder / "rows.npy", mmap_mode="r"))
            self._run = runtime.compiled(folder / "text.onnx", 1)
        self._windower = Windower(settings, weights)

    def encode(self, texts: Sequence[str], *, explain: bool = False) -> list[list[TextWindow]]:
        marking = explain and self._settings.rationales
        results = self._windower(texts, token_spans=marking)
        windows = [(text, window) for text, each in zip(texts, results, strict=True) for window in each]
        lengths = [len(window.ids) for _, window in windows]

        def run(batch: list[int]) -> None:
            vectors, rationales = self._run(self._inputs([windows[index][1].ids for index in batch]))
            for index, vector, rationale in zip(batch, vectors, rationales, strict=True):
                text, window = windows[index]
                if self._on_gpu:
                    vector = vector[: lengths[index]] if vector.ndim == 2 else vector
                    rationale = rationale[: lengths[index]]
                if marking:
                    window.marked = _marked_words(text, window.token_spans, 1 / (1 + np.exp(-rationale)))
                window.vector, window.ids, window.token_spans = vector, [], []

        if self._on_gpu:
            batches = list(_padded_batches(lengths))
        else:
            batches = list(runtime.same_shape_batches(lengths, lambda index: _CPU_TOKENS // max(1, lengths[index])))
        list((self._pool.map if len(batches) > 1 or self._on_gpu else map)(run, batches))
        return results

    def _inputs(self, ids: list[list[int]]) -> dict[str, np.ndarray]:
        if not self._on_gpu:
            return {"rows": self._rows[ids]}
        lengths = np.array([len(each) for each in ids])
        mask = np.arange(lengths.max()) < lengths[:, None]
        padded = np.zeros(mask.shape, np.int64)
        padded[mask] = list(chain.from_iterable(ids))
        return {"ids": padded, "mask": mask}

    def fill(self, passages: Sequence[Passage], *, explain: bool = False) -> None:
        for passage, windows in zip(
            passages, self.encode([each.text for each in passages], explain=explain), strict=True
        ):
            passage.windows = windows


def _padded_batches(lengths: list[int]) -> Iterator[list[int]]:
    """On a GPU, another call costs more than padding does."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    while order:
        size = max(1, _GPU_TOKENS // max(1, lengths[order[-1]]))
        yield order[-size:]
        del order[-size:]


def compile_text(settings: TextSettings, weights: Path | None) -> Path:
    def compile_into(folder: Path) -> None:
        import torch

        from hatesift.encoders.text.network import TextNetwork

        network = TextNetwork(settings, weights)
        rows = network.words.weight.half()
        np.save(folder / "rows.npy", rows.numpy())
        example = {"rows": rows[torch.arange(18).view(2, 9) % len(rows)]}
        runtime.export(network, example, {"rows": [0, 1]}, settings.precision, folder / "text.onnx")

    learned = weights and hashlib.sha256(weights.read_bytes()).hexdigest()
    key = [
        settings.model_dump(include={"backbone", "revision", "layers", "top", "precision"}),
        learned,
        runtime.GRAPH_VERSION,
    ]
    return hub.made_once("text", key, compile_into)


def _marked_words(text: str, token_spans: list[Span], chances: np.ndarray) -> list[tuple[Span, float]]:
    """Runs of whole words that are likely to carry the label, or else the likeliest word."""
    words: list[tuple[int, int, float]] = []
    for (start, end), chance in zip(token_spans, chances.tolist(), strict=True):
        start += len(text[start:end]) - len(text[start:end].lstrip())
        if start == end:
            continue
        if words and start <= words[-1][1] and text[start].isalnum() and text[start - 1].isalnum():
            first, last, best = words.pop()
            words.append((first, max(last, end), max(best, chance)))
        else:
            words.append((start, end, chance))
    bar = min(_MARK_AT, max((chance for _, _, chance in words), default=0.0))
    runs: list[tuple[Span, float]] = []
    for index, (start, end, chance) in enumerate(words):
        if chance < bar:
            continue
        # One word between two that are marked belongs to their phrase.
        if any(earlier >= bar for _, _, earlier in words[max(0, index - 2) : index]):
            (start, last), best = runs.pop()
            end, chance = max(last, end), max(best, chance)
        runs.append(((start, end), chance))
    return runs
