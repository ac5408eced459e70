"""What the benchmarks share. They also borrow the tests' ways to run the product and to build media."""

import argparse
import os
import random
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

from hatesift.core.environment import compiled_home, home
from hatesift.core.sections.training import DataSource
from hatesift.pipelines.data.rows import Row
from hatesift.pipelines.data.sources import labelled_rows

sys.path.append(str(Path(__file__).parents[1] / "tests"))


def options_parser(description: str | None, *, data: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="starter")
    if data:
        about = "the folder of the public sets; by default, what `hatesift data get` stored"
        parser.add_argument("--data", default=str(home() / "data"), help=about)
    return parser


def timed[T](work: Callable[..., T], *arguments: Any) -> tuple[float, T]:
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def table(title: str, *heads: str) -> None:
    print(f"\n### {title}\n")
    row(*heads)
    row(*["---"] * len(heads))


@contextmanager
def cold_home() -> Iterator[Path]:
    """A new home, so that no feature or verdict is cached. Models that have been compiled stay so."""
    with (
        tempfile.TemporaryDirectory(prefix="hatesift-bench-") as folder,
        mock.patch.dict(os.environ, HATESIFT_COMPILED=str(compiled_home()), HATESIFT_HOME=folder),
    ):
        yield Path(folder)


def rows_of(name: str, folder: str | None, split: str | None = None) -> list[Row]:
    rows = labelled_rows(DataSource(set=name, labels={}), (), folder)
    return [each for each in rows if each.post and split in (None, each.split)]


def distinct_posts(folder: str | None) -> list[str]:
    """HateXplain's posts, shuffled."""
    texts = sorted({each.post.text for each in rows_of("hatexplain", folder)})
    random.Random(0).shuffle(texts)
    return texts


def megabytes(process: psutil.Process) -> float:
    """The memory of a process and its descendants, with shared pages counted once."""
    total = 0
    with suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.Error):
                total += member.memory_full_info().pss
    return total / 2**20


@contextmanager
def memory_of(process: psutil.Process, every_s: float = 2) -> Iterator[list[float]]:
    """Yields a list that fills with readings in megabytes."""
    readings, done = [megabytes(process)], threading.Event()

    def watch() -> None:
        while not done.wait(every_s):
            readings.append(megabytes(process))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield readings
    finally:
        done.set()
