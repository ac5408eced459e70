"""How the harm of a window moves with a picture's vector. It takes the head in torch, for its gradients."""

import numpy as np
import torch

from hatesift.fusion.folder import FUSION_WEIGHTS
from hatesift.fusion.network import FusionNetwork
from hatesift.fusion.neural import NeuralModel
from hatesift.fusion.windows import Sensed, Window


class HarmGradient:
    def __init__(self, model: NeuralModel) -> None:
        self._model, folder = model, model.folder
        self._network = FusionNetwork(folder.recipe, folder.manifest.widths, len(folder.tasks.keys))
        self._network.load(folder.path / FUSION_WEIGHTS)
        self._network.eval().requires_grad_(False)

    def __call__(self, window: Window, picture: Sensed) -> np.ndarray:
        """The gradient of the log-odds of harm, in the shape of the picture's features."""
        inputs = {name: torch.from_numpy(array) for name, array in self._model.inputs([window]).items()}
        with torch.enable_grad():
            pixels = inputs["pixels"].requires_grad_()
            [logits], _ = self._network(**inputs)
            [[gradient]] = torch.autograd.grad(self._log_odds(logits), pixels)
        pictures = [item for item in window if item.stream == "pixels"]
        at = next(at for at, item in enumerate(pictures) if item is picture)
        return gradient.split([item.steps for item in pictures])[at].numpy()

    def _log_odds(self, logits: torch.Tensor) -> torch.Tensor:
        _, task, columns = next(iter(self._model.folder.tasks))
        own, harmful = logits[columns], torch.tensor(task.harmful)
        if task.kind == "multiclass" and not harmful.all():
            return own[harmful].logsumexp(0) - own[~harmful].logsumexp(0)
        return own[harmful].max()
