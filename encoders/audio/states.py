"""The frozen speech encoder: a Whisper or wav2vec 2.0 model's states, a few for each second."""

import json
from pathlib import Path

import numpy as np
import torch

from hatesift.core.errors import InputError
from hatesift.core.sections.media import AudioBackbone
from hatesift.encoders import hub, runtime
from hatesift.encoders.audio.whisper_network import encoded
from hatesift.encoders.pieces import SAMPLE_RATE

# Both families give 50 states a second.
_STATES_IN_STEP = 10
_SHORTEST = SAMPLE_RATE // 10


class SpeechNetwork(torch.nn.Module):
    """The first layers of an encoder. Its closing norm, if it has one, keeps any layer's states on one scale."""

    def __init__(self, folder: Path, layers: int | None) -> None:
        super().__init__()
        model = hub.load_model(folder)
        self._whisper = model.config.model_type == "whisper"
        if not self._whisper and model.main_input_name != "input_values":
            raise InputError(f"audio.encoder takes Whisper or the wav2vec 2.0 family, not {model.config.model_type}.")
        if (layers or 0) > len(model.encoder.layers):
            raise InputError(f"audio.encoder.layers is {layers}, and the model has {len(model.encoder.layers)}.")
        model.encoder.layers = model.encoder.layers[:layers]
        self.backbone = model.encoder if self._whisper else model

    def forward(self, sound: torch.Tensor) -> torch.Tensor:
        """Maps Whisper's [1, mels, frames], or the others' [1, samples], to [1, states, dim]."""
        if not self._whisper:
            return self.backbone(sound).last_hidden_state
        return encoded(self.backbone, sound)


class SpeechStates:
    def __init__(self, settings: AudioBackbone, threads: int) -> None:
        source = hub.fetch(settings)
        config, self._mels = hub.config_in(source), None
        if config.get("model_type") == "whisper":
            from hatesift.encoders.audio.mels import Mels

            self._mels = Mels(config["num_mel_bins"])
        else:
            self._standard = json.loads((source / "preprocessor_config.json").read_bytes()).get("do_normalize", True)

        def compile_into(folder: Path) -> None:
            example = torch.from_numpy(self._prepared(np.zeros(3 * SAMPLE_RATE, np.float32)))
            network, free = SpeechNetwork(source, settings.layers), {"sound": [example.ndim - 1]}
            runtime.export(network, {"sound": example}, free, settings.precision, folder / "states.onnx")

        if runtime.has_gpu():
            self._run = runtime.eager(SpeechNetwork(source, settings.layers), "cuda")
        else:
            folder = hub.made_once("states", [str(source), settings.model_dump(), runtime.GRAPH_VERSION], compile_into)
            self._run = runtime.compiled(folder / "states.onnx", threads)

    def features(self, samples: np.ndarray) -> np.ndarray:
        """Maps up to 30 s of mono samples to [steps, dim], at about five steps a second."""
        states = self._run({"sound": self._prepared(samples)})[0][0]
        steps = np.array_split(states, max(1, round(len(states) / _STATES_IN_STEP)))
        return np.array([step.mean(0) for step in steps], np.float16)

    def _prepared(self, samples: np.ndarray) -> np.ndarray:
        sound = np.pad(samples, (0, max(0, _SHORTEST - len(samples))))
        if self._mels:
            return self._mels(sound)
        if self._standard:
            sound = (sound - sound.mean()) / np.sqrt(sound.var() + 1e-7)
        return np.ascontiguousarray(sound[None], np.float32)
