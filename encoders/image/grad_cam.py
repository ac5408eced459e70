"""Grad-CAM on any image backbone, at the last layer whose places still bear on the picture's vector."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from captum.attr import LayerGradCam
from PIL import Image
from torch import Tensor, nn

from hatesift.core.errors import InputError
from hatesift.core.sections.media import ImageSettings
from hatesift.encoders import hub, runtime
from hatesift.encoders.image.pixel_network import PixelNetwork, patch_map
from hatesift.encoders.image.pixels import squeezed

_MOST_CELLS = 16


class GradCam:
    def __init__(self, settings: ImageSettings) -> None:
        self._device = runtime.device()
        self._network = PixelNetwork(hub.fetch(settings), settings.grid).to(self._device).eval().requires_grad_(False)
        # Captum wants channels first, so the layer's output makes a detour through this in that form.
        self._tap = nn.Identity()
        self._last_layer().register_forward_hook(self._detour)

    def __call__(self, rgb: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Maps a picture, and the gradient of a score by its vector, to heat [rows, columns] that is never negative."""
        pixels = (
            torch.tensor(squeezed(Image.fromarray(rgb), self._network.size)).permute(2, 0, 1)[None].to(self._device)
        )
        direction = torch.tensor(gradient, device=self._device).flatten()
        cam = LayerGradCam(lambda own: self._network(own).flatten(1) @ direction, self._tap)
        heat: Any = cam.attribute(pixels, relu_attributions=True)
        cells = [min(side, _MOST_CELLS) for side in heat.shape[2:]]
        return nn.functional.adaptive_avg_pool2d(heat.detach(), (cells[0], cells[1]))[0, 0].cpu().numpy()

    def _detour(self, _module: nn.Module, _inputs: object, output: Tensor) -> Tensor:
        # The backward pass ends here, and so costs next to nothing.
        output = output.detach().clone()
        _as_map(output).copy_(self._tap(_as_map(output).clone().requires_grad_()))
        return output

    def _last_layer(self) -> nn.Module:
        """Found by trial. A transformer that reads its class token takes nothing from its last patches."""
        outputs: dict[nn.Module, list[Any]] = defaultdict(list)
        hooks = [
            module.register_forward_hook(lambda own, _, output: outputs[own].append(output))
            for module in self._network.backbone.modules()
        ]
        noise = torch.Generator().manual_seed(0)
        pixels = (255 * torch.rand(1, 3, *self._network.size, generator=noise)).to(self._device)
        with torch.enable_grad():
            vector = self._network(pixels.requires_grad_()).flatten()
            score = vector @ torch.randn(len(vector), generator=noise).to(self._device)
        for hook in hooks:
            hook.remove()
        for module, [output, *again] in reversed(outputs.items()):
            if again or not _has_places(output):
                continue
            [gradient] = torch.autograd.grad(score, output, retain_graph=True, materialize_grads=True)
            # In a transformer, normalised tokens give a far cleaner map than the layers between them.
            if _as_map(gradient).any() and (output.ndim == 4 or isinstance(module, nn.LayerNorm)):
                return module
        raise InputError("The image backbone has no layer that keeps the picture's places.")


def _has_places(output: Any) -> bool:
    if not (isinstance(output, Tensor) and output.requires_grad and output.ndim in (3, 4)):
        return False
    rows, columns = _as_map(output).shape[2:]
    return rows == columns > 1


def _as_map(states: Tensor) -> Tensor:
    """A view as [batch, channels, rows, columns], of tokens or of a square map with its channels first or last."""
    if states.ndim == 4:
        return states if states.shape[2] == states.shape[3] else states.permute(0, 3, 1, 2)
    return patch_map(states)
