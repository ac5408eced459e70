"""Judges one sound track, an utterance at a time."""

import time
from dataclasses import replace

from hatesift.core.reading import WINDOW_S, Line, Part, Passage, Reading
from hatesift.encoders.audio.voice import VoiceState
from hatesift.encoders.pieces import SAMPLE_RATE, Sound
from hatesift.fusion.live.cut import Cutter, Stretch
from hatesift.fusion.live.room import Said, tail_of
from hatesift.fusion.live.sender import BEHIND, Lane, Sender, cause_of

# The voice detector is asked no more often than this, and for more at once when sound is waiting.
_SOONEST, _LATEST = SAMPLE_RATE // 6, 2 * SAMPLE_RATE
_MOST_WAITING = 300 * SAMPLE_RATE * 2


class Hearing(Lane[Sound | None]):
    """None says that the sound has stopped, so that what is held is judged."""

    def __init__(self, sender: Sender) -> None:
        super().__init__(sender)
        self._cutter = Cutter(self._settings.pause_s)
        self._states: list[VoiceState] = []
        self._samples = 0  # Waiting, in all channels.
        self._last: Said | None = None
        self._alert_s = 0.0

    def add(self, item: Sound | None) -> None:
        self._samples += item.samples.size if item else 0
        super().add(item)

    def _shed(self) -> None:
        if self.waited_s() <= self._settings.speech_wait_s and self._samples <= _MOST_WAITING:
            return
        # Half goes at once: a long stretch that is heard whole is worth more than many scraps.
        missed: list[Sound] = []
        while len(self._waiting) > 1 and (
            self.waited_s() > self._settings.speech_wait_s / 2 or self._samples > _MOST_WAITING / 2
        ):
            if sound := self._waiting.popleft()[1]:
                self._samples -= sound.samples.size
                missed.append(sound)
        if missed:
            self._sender.skipped("speech", (missed[0].start_s, missed[-1].end_s), BEHIND)

    async def _handle(self, arrived: float, item: Sound | None) -> None:
        held = self._cutter.held
        if item is None or (held and not held.leads_to(item)):
            await self._listen(arrived)
            for stretch in self._cutter.flush():
                await self._judge(stretch, arrived)
        if item:
            self._samples -= item.samples.size
            self._cutter.add(item)
            if self._cutter.unscored().shape[1] >= (_LATEST if self._waiting else _SOONEST):
                await self._listen(arrived)

    async def _listen(self, arrived: float) -> None:
        if not (samples := self._cutter.unscored()).size:
            return
        try:
            chances, self._states = await self._sender.models.voice(samples, self._states)
        except Exception as error:
            for stretch in self._cutter.flush():
                self._lost(stretch, error)
            return
        for stretch in self._cutter.score(chances):
            await self._judge(stretch, arrived)

    def _lost(self, stretch: Stretch, error: Exception) -> None:
        self._sender.skipped("speech", (stretch.sound.start_s, stretch.sound.end_s), cause_of(error))

    async def _judge(self, stretch: Stretch, arrived: float) -> None:
        try:
            part = await self._sender.models.hear(stretch.sound)
            if part.passages or part.signals or part.status != "checked":
                await self._report(part, stretch, arrived)
        except Exception as error:
            self._lost(stretch, error)

    async def _report(self, part: Part, stretch: Stretch, arrived: float) -> None:
        sender, last, sound = self._sender, self._last, stretch.sound
        times = [line.time_s for passage in part.passages for line in passage.lines if line.time_s]
        starts, ends = zip(*(times or [(sound.start_s, sound.end_s)]), strict=True)
        said = Said(part.text, (min(starts), max(ends)))
        scene = [sender.scene] if sender.scene else []
        readings: list[tuple[Reading, list[Said]]] = [([part, *scene], [])]
        gap_s = max(0, said.time_s[0] - last.time_s[1]) if last else float("inf")
        if last and last.text and said.text and not last.alerted and gap_s < self._settings.join_s:
            readings.append(([_joined(last, said, part), *scene], [last]))
        own, *joined = await sender.judge(readings)

        fields = {"kind": "speech", "time_s": said.time_s, "text": said.text, "lag_s": time.monotonic() - arrived}
        sender.publish("verdict", **fields, verdict=own)
        same_utterance = stretch.runs_on and gap_s < 1 and said.time_s[0] - self._alert_s < WINDOW_S
        if self._settings.alerts(own):
            said.alerted = True
            if not (last and last.alerted and same_utterance):
                self._alert_s = said.time_s[0]
                sender.publish("alert", **fields, verdict=own)
        elif last and joined and self._settings.alerts(joined[0]):
            said.alerted, self._alert_s = True, last.time_s[0]
            fields |= {"time_s": (last.time_s[0], said.time_s[1]), "text": readings[1][0][0].text}
            sender.publish("alert", **fields, verdict=joined[0], joined=True)
        sender.room.remember(said)
        # Tone alone does not part two utterances.
        self._last = said if said.text or said.alerted else last


def _joined(last: Said, said: Said, part: Part) -> Part:
    first, second = tail_of(last.text), " ".join(said.text.split())
    text = f"{first} {second}"
    lines = [Line((0, len(first)), time_s=last.time_s), Line((len(first) + 1, len(text)), time_s=said.time_s)]
    return replace(part, passages=[Passage("speech", text, lines)])
