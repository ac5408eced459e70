"""A room: who listens, and what was said there lately."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass

from cachetools import TTLCache

from hatesift.core.reading import Interval
from hatesift.fusion.live.events import Event, Listener
from hatesift.fusion.live.settings import LiveSettings

_AUTHORS = 10_000
# Enough for the start of a sentence. Much more would drown it.
_JOINED_CHARS, _JOINED_LINES = 160, 4


@dataclass(slots=True, eq=False)
class Said:
    """A chat line, timed by the wall clock, or an utterance, timed by its stream's."""

    text: str
    time_s: Interval
    id: str | int | None = None
    # An alert covers it, so it is joined to nothing more.
    alerted: bool = False


def tail_of(text: str) -> str:
    """A text's last words, without the full stop that would part them from the next."""
    tail = text[-_JOINED_CHARS:]
    return (tail if tail == text else tail.partition(" ")[2] or tail).rstrip(" .…")


class Room:
    def __init__(self, settings: LiveSettings, relay: Listener | None = None) -> None:
        """`relay` takes events to the room's members in other processes."""
        self.settings, self._relay = settings, relay
        self.members: list[Listener] = []
        self._lines: deque[tuple[float, Said]] = deque(maxlen=settings.context_lines + _JOINED_LINES)
        self._by_author: TTLCache[str, deque[Said]] = TTLCache(_AUTHORS, settings.join_s)
        self._last_turn: asyncio.Future[None] | None = None

    def publish(self, event: Event) -> None:
        self._show(event)
        if self._relay:
            self._relay(event)

    def relayed(self, event: Event) -> None:
        """Takes an event that was published in another process."""
        if event["event"] == "verdict" and event["kind"] in ("chat", "speech"):
            self.remember(Said(event["text"], (0, 0)))
        self._show(event)

    def _show(self, event: Event) -> None:
        for member in self.members:
            member(event)

    def remember(self, said: Said, author: str | None = None) -> None:
        if said.text.strip():
            self._lines.append((time.monotonic(), said))
            if author is not None:
                lines = self._by_author.get(author) or deque(maxlen=_JOINED_LINES)
                lines.append(said)
                self._by_author[author] = lines

    def context(self, without: list[Said]) -> list[str]:
        oldest = time.monotonic() - self.settings.context_s
        lines = [said.text for at, said in self._lines if at > oldest and said not in without]
        return lines[max(0, len(lines) - self.settings.context_lines) :]

    def leading_to(self, said: Said, author: str) -> list[Said]:
        """The author's last lines, of which this one may be the end."""
        earlier: list[Said] = []
        for each in reversed(self._by_author.get(author, ())):
            gap_s = (earlier[0] if earlier else said).time_s[0] - each.time_s[1]
            chars = len(each.text) + sum(len(other.text) for other in earlier)
            if each.alerted or gap_s >= self.settings.join_s or (earlier and chars > _JOINED_CHARS):
                break
            earlier.insert(0, each)
        return earlier

    def take_turn(self) -> tuple[asyncio.Future[None] | None, asyncio.Future[None]]:
        """Lines are judged side by side and shown in order: each awaits the first of these, and ends the second."""
        before, self._last_turn = self._last_turn, asyncio.get_running_loop().create_future()
        return before, self._last_turn
