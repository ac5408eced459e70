"""Lets a file's channels be read side by side, each in order."""

from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

# How far the decoder may run ahead of a channel, in frames or blocks of sound.
_WAITING = 16


class Lanes:
    """Leaving the block waits for all work, and raises the first fault."""

    def __init__(self, threaded: bool) -> None:
        self._threaded = threaded
        self._lanes: dict[Hashable, tuple[ThreadPoolExecutor, deque[Future[None]]]] = {}

    def run(self, lane: Hashable, work: Callable[[Any], None], value: Any) -> None:
        if not self._threaded:
            work(value)
            return
        thread, waiting = self._lanes.setdefault(lane, (ThreadPoolExecutor(1), deque()))
        waiting.append(thread.submit(work, value))
        if len(waiting) > _WAITING:
            waiting.popleft().result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, fault: object, *_: object) -> None:
        try:
            for _thread, waiting in () if fault else self._lanes.values():
                for future in waiting:
                    future.result()
        finally:
            for thread, _waiting in self._lanes.values():
                thread.shutdown(cancel_futures=True)
