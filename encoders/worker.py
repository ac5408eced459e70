"""A child process for decoders, so that a hang or a crash in native code costs one item and nothing more."""

import contextlib
import os
import signal
import socket
import struct
import subprocess
import sys
import weakref
from collections.abc import Callable, Generator, Iterable, Sequence
from multiprocessing.connection import Connection
from typing import Any

from hatesift.core.errors import HatesiftError, InputError

_START_S = 120


class Worker:
    """Runs generator functions in a child, one at a time. The child starts on first use and after each failure.

    It is a fresh interpreter: a fork would copy the models' threads and locks, and multiprocessing's spawn would run
    the user's script again.
    """

    def __init__(self, *preload: str, descriptors: Sequence[int] = ()) -> None:
        """The child inherits the open files in `descriptors`."""
        self._preload, self._descriptors = preload, descriptors
        self._child: _Child | None = None

    def start(self) -> _Child:
        if self._child is None or not self._child.usable():
            self.close()
            self._child = _Child(self._preload, self._descriptors)
        return self._child

    def run[T](self, stall_s: float, function: Callable[..., Iterable[T]], *arguments: Any) -> Generator[T]:
        """What `function` yields. The child waits while we are behind, so only a few values are ever in memory."""
        child = self.start()
        child.wait_until_ready()
        idle = False
        try:
            child.time_out_after(stall_s)
            child.connection.send((function, arguments))
            while not idle:
                kind, value = child.connection.recv()
                idle = kind != "value"
                if kind == "value":
                    yield value
                elif kind == "error":
                    raise InputError(value)
        except BlockingIOError, TimeoutError:
            raise InputError(f"The decoder made no progress for {stall_s:g} s (limits.stall_s).") from None
        except EOFError, OSError:
            raise InputError("The decoder crashed on this file.") from None
        finally:
            if not idle:
                self.close()

    def interrupt(self) -> None:
        """From another thread: makes `run` fail at once."""
        if child := self._child:
            child.process.kill()

    def close(self) -> None:
        if self._child:
            self._child.stop()
        self._child = None


class _Child:
    def __init__(self, preload: Iterable[str], descriptors: Sequence[int]) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(True)
        with theirs:
            theirs.setblocking(True)
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno()), *preload],
                pass_fds=[theirs.fileno(), *descriptors],
                stdin=subprocess.PIPE,
                # Decoders print what they find in a damaged file, which may be content.
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
            )
        self.connection = Connection(os.dup(self._socket.fileno()))
        self._owner = os.getpid()
        self._ready = False
        self.stop = weakref.finalize(self, _stop, self._owner, self.process, self.connection, self._socket)

    def usable(self) -> bool:
        # After a fork, two processes must not share one child.
        return self._owner == os.getpid() and self.process.poll() is None

    def time_out_after(self, seconds: float) -> None:
        """Set on the socket, the limit also covers a child that stops in the middle of a message."""
        interval = struct.pack("ll", int(seconds), max(1, int(seconds % 1 * 1e6)))
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            self._socket.setsockopt(socket.SOL_SOCKET, option, interval)

    def wait_until_ready(self) -> None:
        if self._ready:
            return
        self.time_out_after(_START_S)
        try:
            fault = self.connection.recv()
        except EOFError, OSError:
            fault = "it gave no answer"
        if fault:
            self.stop()
            raise HatesiftError(f"The process that decodes media could not start: {fault}.")
        self._ready = True


def _stop(owner: int, process: subprocess.Popen[bytes], *ends: Any) -> None:
    for end in filter(None, (*ends, process.stdin)):
        end.close()
    if owner == os.getpid():
        process.kill()
        process.wait()


def _serve(connection: Connection, preload: list[str]) -> None:
    import fcntl  # Not at the top: judging text needs no POSIX system.

    # Nothing is ever written to stdin, so its only event is the parent's end. The kernel then sends SIGIO, which
    # ends this process even while it is stuck in native code.
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        for module in preload:
            __import__(module)
    except ImportError as error:
        connection.send(str(error))
        return
    connection.send(None)
    while True:
        _answer(connection, *connection.recv())


def _answer(connection: Connection, function: Callable[..., Iterable[Any]], arguments: tuple[Any, ...]) -> None:
    try:
        for value in function(*arguments):
            connection.send(("value", value))
    except InputError as error:
        connection.send(("error", str(error)))
    except Exception as error:
        # Decoders raise nearly anything on damaged files, and their messages may quote the file.
        connection.send(("error", f"The file is damaged and could not be decoded ({type(error).__name__})."))
    else:
        connection.send(("done", None))


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])), sys.argv[2:])
