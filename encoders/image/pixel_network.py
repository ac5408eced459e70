"""An image backbone in torch."""

import math
from pathlib import Path

import torch

from hatesift.encoders import hub
from hatesift.encoders.image.pixels import input_size


class PixelNetwork(torch.nn.Module):
    """Any Hugging Face or timm vision model, or the vision tower of one in the CLIP family."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, folder: Path, grid: int = 1) -> None:
        super().__init__()
        self._grid, self._timm, self.size = grid, hub.is_timm(folder), input_size(folder)
        if self._timm:
            self.backbone = model = hub.load_timm(folder)
            mean, std = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
            if type(model).__name__ == "VGG":
                model.pre_logits.fc1, model.pre_logits.fc2 = _Dense(model.pre_logits.fc1), _Dense(model.pre_logits.fc2)
        else:
            from transformers import AutoImageProcessor

            model, processor = hub.load_model(folder), AutoImageProcessor.from_pretrained(folder)
            self.backbone = getattr(model, "vision_model", model)
            mean, std = processor.image_mean, processor.image_std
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
