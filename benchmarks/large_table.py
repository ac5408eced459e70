"""Shows that `hatesift predict` keeps its memory flat, and its time linear, from 100,000 rows to 1,000,000.

    python benchmarks/large_table.py [--model M]

A tiny model will do, and makes what the table itself costs easier to see. Target: at most 1.3x the memory.
"""

import sys
import tempfile
import time
from pathlib import Path

import psutil
from common import memory_of, options_parser
from made_up import hatesift, posts, write_table


def main() -> None:
    model, results = options_parser(__doc__, data=False).parse_args().model, []
    hatesift("predict", "--text", "a", "--model", model)  # Compiling takes more memory than any table does.
    with tempfile.TemporaryDirectory() as name:
        for rows in (100_000, 1_000_000):
            table = write_table(
                Path(name, "posts.jsonl"), ({"id": post["id"], "text": post["text"]} for post in posts(rows))
            )
            start, out = time.perf_counter(), Path(name, "verdicts.jsonl")
            process = psutil.Popen([sys.executable, "-m", "hatesift", "predict", table, "--model", model, "--out", out])
            with memory_of(process) as memory:
                assert process.wait() == 0
            results.append((max(memory), (time.perf_counter() - start) / rows))
            with out.open() as verdicts:
                print(
                    f"{sum(1 for _ in verdicts):,} verdicts: {results[-1][1] * rows:.0f} s, peak {max(memory):,.0f} MB",
                    flush=True,
                )
    memory, pace = (large / small for small, large in zip(*results, strict=True))
    print(f"Larger against smaller: {memory:.2f}x the memory, {pace:.2f}x the time for each row")


if __name__ == "__main__":
    main()
