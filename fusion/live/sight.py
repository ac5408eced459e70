"""Judges one picture track, a screen at a time."""

import asyncio
import math
import time
import uuid
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from difflib import SequenceMatcher

import numpy as np

from hatesift.core.reading import WINDOW_S, Channel, Part, Passage
from hatesift.encoders.live_reader import Frame
from hatesift.fusion.live.sender import BEHIND, Lane, Sender, cause_of

_MOST_WAITING = 32
_ANNOUNCE_EVERY_S = 2
# Writing that comes back sooner than this was only missed in between.
_GONE_S = 10
# A clock, or a misread letter, changes no more characters than this.
_STRAY_CHARS = 8
_SCENE_FRAMES = 16


class Sight(Lane[Frame]):
    def __init__(self, sender: Sender, speech_is_behind: Callable[[], bool]) -> None:
        super().__init__(sender)
        self._speech_is_behind = speech_is_behind
        self._name = uuid.uuid4().hex
        self._missed: list[float] = []
        self._announcing: asyncio.TimerHandle | None = None
        self._writing: list[Passage] = []
        self._showing: tuple[str, str | None] = "", None
        self._vectors: deque[tuple[float, np.ndarray]] = deque(maxlen=_SCENE_FRAMES)
        self._alerted: dict[str, float] = {}  # When each screen went away.

    async def drained(self) -> None:
        await super().drained()
        self._announce()

    def close(self) -> None:
        super().close()
        self._announce()

    async def _give_way(self) -> None:
        while self._speech_is_behind():
            await asyncio.sleep(0.05)

    def _shed(self) -> None:
        """The newest frame always stays: it may be the screen for a long time to come."""
        waiting = self._waiting
        while len(waiting) > _MOST_WAITING or (len(waiting) > 1 and self.waited_s() > self._settings.frame_wait_s):
            self._missed.append(waiting.popleft()[1].time_s or 0)
        if self._missed and not self._announcing:
            self._announcing = asyncio.get_running_loop().call_later(_ANNOUNCE_EVERY_S, self._announce)

    def _announce(self) -> None:
        missed, self._missed, self._announcing = self._missed, [], None
        if missed:
            self._sender.skipped("frames", (min(missed), max(missed)), BEHIND, len(missed))

    async def _handle(self, arrived: float, item: Frame) -> None:
        time_s = item.time_s or 0
        try:
            part = await self._sender.models.see(self._name, item)
            if part.channels or part.status != "checked":
                await self._report(part, time_s, arrived)
        except Exception as error:
            self._showing = "", None
            self._sender.skipped("frames", (time_s, time_s), cause_of(error), 1)

    async def _report(self, part: Part, time_s: float, arrived: float) -> None:
        sender, new_scene = self._sender, bool(part.signals)
        part = part if part.status == "failed" else self._whole_screen(part, time_s)
        showing = "".join(part.text.casefold().split()), part.note
        if showing == self._showing and not new_scene:
            return
        self._showing, alerts = showing, False
        if part.passages or part.signals or part.status != "checked":
            [verdict] = await sender.judge([([part], [])])
            fields = {"kind": "screen", "time_s": (time_s, time_s), "text": part.text, "verdict": verdict}
            fields["lag_s"] = time.monotonic() - arrived
            sender.publish("verdict", **fields)
            alerts = self._settings.alerts(verdict)
        self._alerted = {text: min(gone, time_s) for text, gone in self._alerted.items() if time_s - gone < _GONE_S}
        if alerts:
            known = next((text for text in self._alerted if _adds_little(showing[0], text)), None)
            self._alerted[showing[0] if known is None else known] = math.inf
            if known is None:
                sender.publish("alert", **fields)

    def _whole_screen(self, part: Part, time_s: float) -> Part:
        """A frame may have been read for its writing or its pixels alone. The other is as it was."""
        now = time_s, time_s
        if "writing" in part.channels:
            self._writing = part.passages
        if part.signals:
            signals = [
                replace(each, values=self._recent(each.values, time_s)) if each.sense == "frames" else each
                for each in part.signals
            ]
            self._sender.scene = Part("video", [each for each in part.channels if each != "writing"], signals=signals)
        scene = self._sender.scene or Part("video")
        written: list[Channel] = ["writing"] if self._writing else []
        return replace(
            part,
            channels=list(dict.fromkeys([*written, *part.channels, *scene.channels])),
            passages=[
                Passage(each.source, each.text, [replace(line, time_s=now) for line in each.lines])
                for each in self._writing
            ],
            signals=[replace(each, time_s=now) for each in scene.signals],
        )

    def _recent(self, values: np.ndarray, time_s: float) -> np.ndarray:
        self._vectors.append((time_s, values))
        return np.vstack(
            [each for at, each in self._vectors if abs(time_s - at) < WINDOW_S and each.shape[1] == values.shape[1]]
        )


def _adds_little(text: str, known: str) -> bool:
    blocks = SequenceMatcher(None, text[:2000], known[:2000], autojunk=False).get_matching_blocks()
    new = len(text[:2000]) - sum(block.size for block in blocks if block.size > 2)
    return new <= min(_STRAY_CHARS, len(text) // 6)
