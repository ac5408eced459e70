"""The frozen image backbone: one vector for each picture, or for each of its regions."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision.transforms import v2

from hatesift.core.sections.media import ImageSettings, PixelSettings
from hatesift.encoders import hub, runtime

_BATCH_ON_GPU = 64


class PixelNetwork(torch.nn.Module):
    """Any Hugging Face or timm vision model, or the vision tower of one in the CLIP family."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, folder: Path, grid: int = 1) -> None:
        super().__init__()
        self._grid, self._timm = grid, hub.is_timm(folder)
        if self._timm:
            self.backbone = model = hub.load_timm(folder)
            trained = model.pretrained_cfg
            self.size, mean, std = tuple(trained["input_size"][1:]), trained["mean"], trained["std"]
            if type(model).__name__ == "VGG":
                model.pre_logits.fc1, model.pre_logits.fc2 = _Dense(model.pre_logits.fc1), _Dense(model.pre_logits.fc2)
        else:
            from transformers import AutoImageProcessor

            model, processor = hub.load_model(folder), AutoImageProcessor.from_pretrained(folder)
            self.backbone = getattr(model, "vision_model", model)
            side = getattr(self.backbone.config, "image_size", 224)
            self.size, mean, std = (side, side), processor.image_mean, processor.image_std
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1) * 255)
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1) * 255)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """Maps bytes [batch, 3, height, width] to [batch, dim], or with a grid to [batch, regions, dim], row by row."""
        pixels = (pixels.float() - self.mean) / self.std
        if self._timm:
            states = self.backbone.forward_features(pixels)
            return self._regions(states) if self._grid > 1 else self.backbone.forward_head(states, pre_logits=True)
        output = self.backbone(pixel_values=pixels)
        if self._grid > 1:
            return self._regions(output.last_hidden_state)
        # A ViT's pooler is not pretrained, and its first token is what its classifier reads.
        if self.backbone.config.model_type == "vit" or output.pooler_output is None:
            return output.last_hidden_state[:, 0]
        return output.pooler_output.flatten(1)

    def _regions(self, states: torch.Tensor) -> torch.Tensor:
        if states.ndim == 3:
            states = patch_map(states)
        elif getattr(self.backbone, "output_fmt", None) == "NHWC":
            states = states.permute(0, 3, 1, 2)
        return torch.nn.functional.adaptive_avg_pool2d(states, self._grid).flatten(2).transpose(1, 2)


def patch_map(tokens: torch.Tensor) -> torch.Tensor:
    """Views [batch, tokens, width] as [batch, width, rows, columns]. Class and register tokens precede the patches."""
    side = math.isqrt(tokens.shape[1])
    return tokens[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))


class _Dense(torch.nn.Module):
    """A convolution as large as its input, as the matrix that it is. timm writes VGG's dense layers so."""

    def __init__(self, convolution: torch.nn.Conv2d) -> None:
        super().__init__()
        assert convolution.bias is not None
        self.weight, self.bias = torch.nn.Parameter(convolution.weight.flatten(1).T.contiguous()), convolution.bias

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        # With three axes it compiles to the kind of product that is rewritten to int8.
        return (states.flatten(1).unsqueeze(1) @ self.weight + self.bias).transpose(1, 2).unsqueeze(-1)


class PixelEncoder:
    def __init__(self, settings: PixelSettings, threads: int) -> None:
        grid = settings.grid if isinstance(settings, ImageSettings) else 1

        def compile_into(folder: Path) -> None:
            network = PixelNetwork(hub.fetch(settings), grid)
            example = {"pixels": torch.zeros(2, 3, *network.size, dtype=torch.uint8)}
            runtime.export(network, example, {"pixels": [0]}, settings.precision, folder / "pixels.onnx")
            np.save(folder / "size.npy", network.size)

        if runtime.has_gpu():
            network = PixelNetwork(hub.fetch(settings), grid)
            self._run, self._batch, size = runtime.eager(network, "cuda"), _BATCH_ON_GPU, list(network.size)
        else:
            key = [settings.backbone, settings.revision, settings.precision, runtime.GRAPH_VERSION]
            folder = hub.made_once("pixels" if grid == 1 else f"regions{grid}", key, compile_into)
            self._run, self._batch = runtime.compiled(folder / "pixels.onnx", threads), 1
            size = np.load(folder / "size.npy").tolist()
        # Squeezed, not cropped: what matters may be at the edge.
        self._transform = v2.Compose([v2.Resize(size), v2.PILToTensor()])

    def embed(self, images: Sequence[Image.Image]) -> np.ndarray:
        """Maps RGB pictures of any size to [pictures, dim], or with a grid to [pictures, regions, dim]."""
        pixels = np.stack([self._transform(image).numpy() for image in images])
        batches = (pixels[start : start + self._batch] for start in range(0, len(pixels), self._batch))
        return np.concatenate([self._run({"pixels": batch})[0] for batch in batches])
