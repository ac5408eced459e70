"""Measures one row of gpu.py, in its child process."""

from __future__ import annotations

import gc
import statistics
import time
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import transformers
from gpu_work import WORKS

if TYPE_CHECKING:
    from gpu import Row

_TIMED_S = 0.5


def machine(device: str) -> str | None:
    if device == "cuda" and not torch.cuda.is_available():
        return None
    name = torch.cuda.get_device_name() if device == "cuda" else "CPU"
    return f"{name}, torch {torch.__version__}, transformers {transformers.__version__}"


def measure(row: Row, device: str, tiny: bool) -> tuple[np.ndarray, dict[str, float | None]]:
    """The second pass's outputs, and the row's figures."""
    on_gpu, backend = device == "cuda", torch.get_device_module(device)

    def timed(batches: list[Any]) -> tuple[list[np.ndarray], float]:
        backend.synchronize()
        start = time.perf_counter()
        outputs = [work.run(batch) for batch in batches]
        backend.synchronize()
        return outputs, time.perf_counter() - start

    if on_gpu:
        # What the last row compiled and held must not count for this one.
        torch.compiler.reset()
        gc.collect()
        torch.cuda.empty_cache()
    torch.backends.cuda.enable_cudnn_sdp(row.variant.cudnn)
    work, random = WORKS[row.work](row, device, tiny), np.random.default_rng(0)
    first, second = work.draw(random), work.draw(random)
    if on_gpu:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()

    _, warm_up_s = timed(first)
    outputs, new_s = timed(second)
    if not np.isfinite(found := np.concatenate([each.ravel() for each in outputs])).all():
        raise FloatingPointError("some outputs are not finite")
    passes_s = [timed(second)[1]]
    while not tiny and (sum(passes_s) < _TIMED_S or (len(passes_s) < 3 and sum(passes_s) < 4 * _TIMED_S)):
        passes_s.append(timed(second)[1])
    batch_s = statistics.median(passes_s) / len(second)
    return found, {
        "warm_up_s": warm_up_s,
        "new_ms": 1000 * new_s / len(second),
        "repeated_ms": 1000 * batch_s,
        "items_per_s": row.size / batch_s,
        "peak_mb": torch.cuda.max_memory_reserved() / 2**20 if on_gpu else None,
    }
