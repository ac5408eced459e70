"""Times each encoder and a training step on one GPU, in float32 and in each way that might be faster.

    python benchmarks/gpu.py [--json FILE] [--only 'text-*' 'train-base/*/compile'] [--list]
    python benchmarks/gpu.py --device cpu --tiny

It needs only torch and transformers, and no network: backbones have their real shapes and random weights.

Variants:
  stock           float32, run eagerly, with the libraries' defaults (which include fused attention)
  autocast        float32 weights, cast to half precision on each call, and fused attention
  half            half precision, with attention as plain matrix products. Training always casts on each call.
  fused           half precision and fused attention
  cudnn           `fused`, allowing cuDNN's attention, which builds a plan for each shape that it meets
  graphs          `fused`, replayed from a CUDA graph for each shape
  compile         `fused` under torch.compile, with a cache that starts empty
  compile+graphs  both

Columns:
  Warm-up         the first pass, which compiles and captures. It gains from kernels that earlier rows loaded.
  New             a batch in the second pass, whose lengths are drawn afresh, as in real traffic
  Repeated        a batch that has been seen, the median of later passes. Items/s and the speed-up come from this.
  Peak            what torch reserved on the GPU, weights included
  Gap             the largest difference from `stock`, in outputs, a token's log-odds, or a step's mean loss

Times include the copies to and from the GPU, and leave out decoding and tokenising.
"""

import argparse
import json
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Variant:
    name: str
    half: bool = True
    attention: str = "sdpa"
    cudnn: bool = False
    autocast: bool = False
    compiled: bool = False
    graphs: bool = False


STOCK = Variant("stock", half=False, cudnn=True)
VARIANTS = [
    STOCK,
    Variant("autocast", autocast=True),
    Variant("half", attention="eager"),
    Variant("fused"),
    Variant("cudnn", cudnn=True),
    Variant("graphs", graphs=True),
    Variant("compile", compiled=True),
    Variant("compile+graphs", compiled=True, graphs=True),
]
# Each work's small and large batch: posts, pictures or clips.
SIZES = {
    "text-starter": (1, 512),
    "text-base": (1, 512),
    "pixels": (1, 64),
    "speech-encoder": (1, 8),
    "speech-decoder": (1, 8),
    "train-starter": (64, 256),
    "train-base": (32, 256),
}
_TINY_SIZES = (1, 3)
# Compiling takes a minute or so a model. Unless others are asked for, only these are, at their large batch.
_COMPILED = ("text-starter", "pixels", "train-starter")


@dataclass(frozen=True)
class Row:
    work: str
    size: int
    variant: Variant

    @property
    def name(self) -> str:
        return f"{self.work}/{self.size}/{self.variant.name}"


def chosen_rows(patterns: list[str] | None, device: str, tiny: bool) -> list[Row]:
    """In the table's order, with the `stock` row that each is measured against."""

    def wanted(row: Row) -> bool:
        if patterns:
            return any(fnmatchcase(row.name, each) or f"/{each}/" in f"/{row.name}/" for each in patterns)
        if device == "cpu":
            return not (row.variant.compiled or row.variant.graphs)
        return not row.variant.compiled or (row.work in _COMPILED and row.size == sizes[row.work][-1])

    sizes = dict.fromkeys(SIZES, _TINY_SIZES) if tiny else SIZES
    rows = [Row(work, size, variant) for work in sizes for size in sizes[work] for variant in VARIANTS]
    chosen = {each for row in rows if wanted(row) for each in (row, Row(row.work, row.size, STOCK))}
    return [row for row in rows if row in chosen]


def _in_child(function: str, *arguments: Any) -> Any:
    import gpu_timing

    return getattr(gpu_timing, function)(*arguments)


class Child:
    """Rows run in another process, which a failure ends: a CUDA error would spoil every later call in it."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None

    def call(self, timeout_s: float, function: str, *arguments: Any) -> Any:
        if not self._pool:
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            self._id = self._pool.submit(os.getpid).result()
        try:
            return self._pool.submit(_in_child, function, *arguments).result(timeout_s)
        except TimeoutError:
            self.close()
            raise TimeoutError(f"not done after {timeout_s:.0f} s") from None
        except Exception:
            self.close()
            raise

    def close(self) -> None:
        if self._pool:
            if any(child.pid == self._id for child in multiprocessing.active_children()):
                os.kill(self._id, signal.SIGKILL)
            self._pool.shutdown()
            self._pool = None


def measured(child: Child, rows: list[Row], options: argparse.Namespace, end: float) -> Iterator[tuple[Row, dict]]:
    stock: dict[tuple[str, int], tuple[np.ndarray, float]] = {}
    # If time runs out, it is the compiled rows that are left.
    for row in sorted(rows, key=lambda row: row.variant.compiled):
        if (left_s := end - time.monotonic()) <= 0:
            yield row, {"status": "not run: out of time"}
            continue
        try:
            outputs, figures = child.call(
                min(left_s, options.seconds / 3), "measure", row, options.device, options.tiny
            )
        except Exception as error:
            cause = str(error).strip().partition("\n")[0][:120]
            yield row, {"status": f"failed: {type(error).__name__}: {cause}"}
            continue
        if row.variant == STOCK:
            stock[row.work, row.size] = outputs, figures["repeated_ms"]
        if (row.work, row.size) in stock:
            exact, stock_ms = stock[row.work, row.size]
            figures |= {"speed_up": stock_ms / figures["repeated_ms"], "gap": float(np.abs(outputs - exact).max())}
        yield row, {"status": "ok", **figures}


_COLUMNS = {
    "warm_up_s": ("Warm-up, s", ".1f"),
    "new_ms": ("New, ms", ",.1f"),
    "repeated_ms": ("Repeated, ms", ",.1f"),
    "items_per_s": ("Items/s", ",.0f"),
    "speed_up": ("Speed-up", ".2f"),
    "peak_mb": ("Peak, MB", ",.0f"),
    "gap": ("Gap", ".1e"),
}


def table(results: list[dict]) -> str:
    lines = [["Work", "Batch", "Variant", *(title for title, _ in _COLUMNS.values())], ["---"] * (3 + len(_COLUMNS))]
    for each in results:
        cells = ["" if each.get(key) is None else format(each[key], form) for key, (_, form) in _COLUMNS.items()]
        if each["status"] != "ok":
            cells[0] = each["status"].replace("|", "/")
        lines.append([each["work"], str(each["batch"]), each["variant"], *cells])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--tiny", action="store_true", help="tiny shapes, to see that the code runs")
    parser.add_argument("--only", nargs="+", metavar="ROW", help="patterns of WORK/BATCH/VARIANT, or one of the three")
    parser.add_argument("--list", action="store_true", help="name the rows, and run none")
    parser.add_argument("--seconds", type=float, default=560, help="the time limit; a row may take a third of it")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here, after each row")
    options = parser.parse_args()
    end = time.monotonic() + options.seconds
    for pattern in options.only or ():
        if not chosen_rows([pattern], options.device, options.tiny):
            parser.error(f"no row matches '{pattern}'. To see them all: --list --only '*'")
    rows = chosen_rows(options.only, options.device, options.tiny)
    if options.list:
        print("\n".join(row.name for row in rows))
        return
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")

    child, results = Child(), {}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as compiled:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = compiled
        try:
            if not (machine := child.call(options.seconds, "machine", options.device)):
                parser.error("torch finds no GPU. To see that the code runs: --device cpu --tiny")
            for row, figures in measured(child, rows, options, end):
                print(f"{row.name}: {figures['status']}", file=sys.stderr, flush=True)
                results[row] = {"work": row.work, "batch": row.size, "variant": row.variant.name, **figures}
                if options.json:
                    report = {"machine": machine, "tiny": options.tiny, "rows": list(results.values())}
                    options.json.write_text(json.dumps(report, indent=1))
        finally:
            child.close()
    print(f"{machine}.{' Tiny shapes: these figures mean nothing.' * options.tiny}\n")
    print(table([results[row] for row in rows]))
    sys.exit(any(each["status"] != "ok" for each in results.values()))


if __name__ == "__main__":
    main()
