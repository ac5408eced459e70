"""What a stream asks of the models, and how one process answers. The server answers from its deployments."""

import asyncio
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Protocol

import numpy as np

from hatesift.core.post import Post
from hatesift.core.reading import Part, Reading
from hatesift.core.recipe import Recipe
from hatesift.core.verdict import Verdict
from hatesift.encoders.audio.voice import STEP, VoiceState, voice_chances
from hatesift.encoders.live_reader import Frame, LiveReader, picture_channels, sound_channels
from hatesift.encoders.pieces import Sound
from hatesift.fusion.decide import Header
from hatesift.fusion.detector import Detector


class Models(Protocol):
    @property
    def recipe(self) -> Recipe: ...

    async def detect(self, posts: Sequence[Post], explain: bool, draft: bool) -> list[Verdict]:
        """The first post is a chat line, and any other is that line joined to earlier ones."""

    async def judge(self, readings: Sequence[Reading], explain: bool) -> list[Verdict]: ...

    async def voice(self, samples: np.ndarray, states: list[VoiceState]) -> tuple[np.ndarray, list[VoiceState]]: ...

    async def hear(self, sound: Sound) -> Part: ...

    async def see(self, stream: str, frame: Frame) -> Part: ...


class _Thread:
    """Runs one job at a time. On Linux its priority is its own, and passes to the threads that it starts."""

    def __init__(self, niceness: int) -> None:
        self._pool = ThreadPoolExecutor(1, initializer=os.nice, initargs=(niceness,))

    async def run[T](self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._pool, function, *arguments)


class Readers:
    """Where they share cores, chat goes before speech, and speech before frames."""

    def __init__(self, recipe: Recipe, threads: int) -> None:
        self.recipe = recipe
        self.ears, self.eyes = LiveReader(recipe, max(1, threads - 1)), LiveReader(recipe, max(1, threads // 2))
        self._finding, self._hearing, self._seeing = _Thread(1), _Thread(2), _Thread(5)

    async def warm(self) -> None:
        if channels := sound_channels(self.recipe):
            await self.voice(np.zeros((1, STEP), np.float32), [])
            await self._hearing.run(self.ears.load, channels)
        await self._seeing.run(self.eyes.load, picture_channels(self.recipe))

    async def voice(self, samples: np.ndarray, states: list[VoiceState]) -> tuple[np.ndarray, list[VoiceState]]:
        return await self._finding.run(voice_chances, samples, states)

    async def hear(self, sound: Sound) -> Part:
        return await self._hearing.run(self.ears.hear, sound)

    async def see(self, stream: str, frame: Frame) -> Part:
        return await self._seeing.run(self.eyes.see, stream, frame)


class LocalModels(Readers):
    def __init__(self, detector: Detector, threads: int) -> None:
        super().__init__(detector.folder.recipe, threads)
        self._detector, self._judging = detector, _Thread(0)

    async def warm(self) -> None:
        await self.detect([Post(text="a")], False, False)
        await super().warm()

    async def detect(self, posts: Sequence[Post], explain: bool, draft: bool) -> list[Verdict]:
        return await self._judging.run(partial(self._detector.predict, posts, explain=explain))

    async def judge(self, readings: Sequence[Reading], explain: bool) -> list[Verdict]:
        verdicts = self._detector.judge([(Header(None, None), reading) for reading in readings], explain=explain)
        return await self._judging.run(list, verdicts)
