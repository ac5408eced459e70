"""The stock parts for media, each as its own documentation uses it, with toxic-bert for the words that they find."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import av
import ctranslate2
import numpy as np
import torch
import transformers
from faster_whisper import WhisperModel
from media_inputs import samples_of
from peer import ToxicBert
from PIL import Image
from rapidocr import RapidOCR

from hatesift.core.environment import cores
from hatesift.core.sections.media import ImageSettings, SpeechSettings
from hatesift.encoders import hub

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


class Stock:
    """Each way to judge returns the words found."""

    def __init__(self) -> None:
        self._words = ToxicBert()

    @cached_property
    def _sight(self) -> tuple[Any, Any, Any]:
        folder = hub.fetch(ImageSettings())
        tower = transformers.SiglipVisionModel.from_pretrained(folder).eval()
        return (
            RapidOCR(params={"Global.log_level": "error"}),
            transformers.AutoImageProcessor.from_pretrained(folder),
            tower,
        )

    @cached_property
    def _whisper(self) -> Any:
        return transformers.pipeline("automatic-speech-recognition", str(hub.fetch(SpeechSettings())), device="cpu")

    @cached_property
    def _faster_whisper(self) -> WhisperModel:
        def convert(into: Path) -> None:
            files = ["tokenizer.json", "preprocessor_config.json"]
            converter = ctranslate2.converters.TransformersConverter(str(hub.fetch(SpeechSettings())), copy_files=files)
            converter.convert(str(into), quantization="int8", force=True)

        return WhisperModel(
            str(hub.made_once("peer", "faster-whisper", convert)), compute_type="int8", cpu_threads=cores()
        )

    def _see(self, image: Image.Image) -> str:
        ocr, processor, tower = self._sight
        with torch.inference_mode():
            tower(**processor(images=image, return_tensors="pt"))
        return " ".join(ocr(np.asarray(image)[..., ::-1]).txts or ())

    def _hear(self, path: str) -> str:
        samples = samples_of(path)
        return self._whisper(samples, return_timestamps=len(samples) > 30 * 16_000, num_beams=1)["text"]

    def _judged(self, texts: Iterable[str]) -> str:
        self._words.scores(distinct := list(dict.fromkeys(texts)))
        return " ".join(distinct)

    def meme(self, path: str) -> str:
        return self._judged([self._see(Image.open(path).convert("RGB"))])

    def voice(self, path: str) -> str:
        return self._judged([self._hear(path)])

    def faster_voice(self, path: str) -> str:
        """Greedy, like ours, which is faster than its default. Its own decoder fails with PyAV 19."""
        segments, _ = self._faster_whisper.transcribe(samples_of(path), beam_size=1)
        return self._judged(["".join(each.text for each in segments)])

    def video(self, path: str) -> str:
        """At one frame a second."""
        seen = []
        with av.open(path) as container:
            container.streams.video[0].cctx.thread_type = "AUTO"
            for frame in container.decode(video=0):
                if frame.time >= len(seen):
                    seen.append(self._see(frame.to_image()))
        return self._judged([*seen, self._hear(path)])
