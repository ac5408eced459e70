"""The frozen image backbone: one vector for each picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision.transforms import v2

from hatesift.core.sections.media import ImageSettings
from hatesift.encoders import hub, runtime

_BATCH_ON_GPU = 64


class PixelNetwork(torch.nn.Module):
    """Any Hugging Face vision model, or the vision tower of one in the CLIP family."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, folder: Path) -> None:
        super().__init__()
        from transformers import AutoImageProcessor

        model = hub.load_model(folder)
        self.backbone = getattr(model, "vision_model", model)
        processor = AutoImageProcessor.from_pretrained(folder)
        side = getattr(self.backbone.config, "image_size", 224)
        self.size = (side, side)
        self.register_buffer("mean", torch.tensor(processor.image_mean).view(3, 1, 1) * 255)
        self.register_buffer("std", torch.tensor(processor.image_std).view(3, 1, 1) * 255)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """Maps bytes [batch, 3, height, width] to [batch, dim]."""
        output = self.backbone(pixel_values=(pixels.float() - self.mean) / self.std)
        # A ViT's pooler is not pretrained, and its first token is what its classifier reads.
        if self.backbone.config.model_type == "vit" or output.pooler_output is None:
            return output.last_hidden_state[:, 0]
        return output.pooler_output.flatten(1)


class PixelEncoder:
    def __init__(self, settings: ImageSettings, threads: int) -> None:
        def compile_into(folder: Path) -> None:
            network = PixelNetwork(hub.fetch(settings))
            example = {"pixels": torch.zeros(2, 3, *network.size, dtype=torch.uint8)}
            runtime.export(network, example, {"pixels": [0]}, settings.precision, folder / "pixels.onnx")
            np.save(folder / "size.npy", network.size)

        if runtime.has_gpu():
            network = PixelNetwork(hub.fetch(settings))
            self._run, self._batch, size = runtime.eager(network, "cuda"), _BATCH_ON_GPU, list(network.size)
        else:
            key = [settings.backbone, settings.revision, settings.precision, runtime.GRAPH_VERSION]
            folder = hub.made_once("pixels", key, compile_into)
            self._run, self._batch = runtime.compiled(folder / "pixels.onnx", threads), 1
            size = np.load(folder / "size.npy").tolist()
        # Squeezed, not cropped: what matters may be at the edge.
        self._transform = v2.Compose([v2.Resize(size), v2.PILToTensor()])

    def embed(self, images: Sequence[Image.Image]) -> np.ndarray:
        """Maps RGB pictures of any size to [pictures, dim]."""
        pixels = np.stack([self._transform(image).numpy() for image in images])
        batches = (pixels[start : start + self._batch] for start in range(0, len(pixels), self._batch))
        return np.concatenate([self._run({"pixels": batch})[0] for batch in batches])
