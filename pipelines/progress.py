"""What jobs tell the person who waits for them. It goes to standard error: standard output is for results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_EXAMPLES = 5


def say(message: str) -> None:
    _console.print(message)


@contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields the function that advances the bar. A log, which cannot be redrawn, gets a line for each tenth."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=_console, disable=not _console.is_terminal, redirect_stdout=False) as progress:
        bar, done = progress.add_task(title, total=total), 0

        def advance(steps: int) -> None:
            nonlocal done
            progress.advance(bar, steps)
            if not _console.is_terminal and (done + steps) * 10 // total > done * 10 // total:
                say(f"{title}: {done + steps:,} of {total:,}")
            done += steps

        yield advance


class Faults:
    """Counts the rows that went wrong, and keeps the first few causes."""

    def __init__(self) -> None:
        self.count = 0
        self.examples: list[str] = []

    def add(self, where: str, cause: str) -> None:
        self.count += 1
        if len(self.examples) < _EXAMPLES:
            self.examples.append(f"{where}: {cause}")

    def report(self, outcome: str) -> None:
        if self.count:
            rows = "1 row" if self.count == 1 else f"{self.count:,} rows"
            more = [f"and {self.count - len(self.examples):,} more"] if self.count > len(self.examples) else []
            say("\n  ".join([f"{rows} {outcome}:", *self.examples, *more]))
