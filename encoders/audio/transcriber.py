"""What a speech model does for us, and which kind of model a name stands for."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hatesift.core.errors import InputError
from hatesift.core.sections.media import SpeechSettings
from hatesift.encoders import hub, runtime


@dataclass(slots=True)
class Phrase:
    text: str
    start_s: float
    end_s: float


@dataclass(slots=True)
class Transcript:
    phrases: list[Phrase]
    # False when there was speech and the words are little more than a guess.
    clear: bool = True


class Transcriber(Protocol):
    def transcribe(self, samples: np.ndarray) -> Transcript:
        """The words in under 30 s of mono sound, timed from its start."""


def load_transcriber(settings: SpeechSettings, threads: int) -> Transcriber:
    folder = hub.fetch(settings)
    config = hub.config_in(folder)
    if config.get("model_type") == "whisper":
        from hatesift.encoders.audio.whisper import Whisper

        return Whisper(folder, settings.revision, threads)
    if any(name.endswith("ForCTC") for name in config.get("architectures") or ()):
        from hatesift.encoders.audio.ctc import Ctc

        return Ctc(folder, runtime.device())
    raise InputError(f"speech.backbone '{settings.backbone}' is neither a Whisper model nor a CTC one.")
