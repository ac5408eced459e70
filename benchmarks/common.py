"""What the benchmarks share. They also borrow the tests' ways to run the product and to build media."""

import argparse
import random
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from hatesift.core.sections.training import DataSource
from hatesift.pipelines.data.rows import Row
from hatesift.pipelines.data.sources import labelled_rows

sys.path.append(str(Path(__file__).parents[1] / "tests"))


def options_parser(description: str | None, *, data: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="starter")
    if data:
        parser.add_argument("--data", help="the folder of the public sets; by default, what `hatesift data get` stored")
    return parser


def rows_of(name: str, folder: str | None, split: str | None = None) -> list[Row]:
    rows = labelled_rows(DataSource(set=name, labels={}), (), folder)
    return [row for row in rows if row.post and split in (None, row.split)]


def distinct_posts(folder: str | None) -> list[str]:
    """HateXplain's posts, shuffled."""
    texts = sorted({row.post.text for row in rows_of("hatexplain", folder)})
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
