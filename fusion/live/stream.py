"""One sender's stream into a room: chat, sound tracks and picture tracks, each in its own lane."""

from typing import Any

from hatesift.encoders.live_reader import Frame
from hatesift.encoders.pieces import Sound
from hatesift.fusion.live.chat import Chat
from hatesift.fusion.live.hearing import Hearing
from hatesift.fusion.live.sender import Lane, Sender
from hatesift.fusion.live.sight import Sight

_SPEECH_BEHIND_S = 1.0


class Stream:
    """Adding never waits. To have nothing skipped, make the sender not `live`, and await `drained` as you go."""

    def __init__(self, sender: Sender) -> None:
        self.sender, self.chat = sender, Chat(sender)
        self._hearing: dict[int, Hearing] = {}
        self._sight: dict[int, Sight] = {}
        self._sound_s = 0.0

    def add(self, piece: Sound | Frame, track: int = 0) -> None:
        if isinstance(piece, Sound):
            self._sound_s += piece.end_s - piece.start_s
            if track not in self._hearing:
                self._hearing[track] = Hearing(self.sender)
            self._hearing[track].add(piece)
        else:
            self.sender.totals["frames"] += 1
            if track not in self._sight:
                self._sight[track] = Sight(self.sender, self._speech_is_behind)
            self._sight[track].add(piece)

    def sound_stopped(self) -> None:
        for hearing in self._hearing.values():
            hearing.add(None)

    async def drained(self) -> None:
        for lane in self._lanes():
            await lane.drained()

    async def flush(self) -> None:
        self.sound_stopped()
        await self.drained()
        await self.chat.drained()

    def close(self) -> None:
        """Chat lines that are under way still reach the room."""
        for lane in self._lanes():
            lane.close()

    def totals(self) -> dict[str, Any]:
        totals = self.sender.totals
        counts = {name: totals[name] for name in ("frames", "skipped_frames", "alerts")}
        return {"sound_s": self._sound_s, "skipped_s": totals["skipped_ms"] / 1000} | counts

    def _lanes(self) -> list[Lane[Any]]:
        return [*self._hearing.values(), *self._sight.values()]

    def _speech_is_behind(self) -> bool:
        return any(hearing.waited_s() > _SPEECH_BEHIND_S for hearing in self._hearing.values())
