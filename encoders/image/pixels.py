"""The frozen image backbone at inference: one vector for each picture, or for each of its regions."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from hatesift.core.sections.media import ImageSettings, PixelSettings
from hatesift.encoders import hub, runtime

_BATCH_ON_GPU = 64


def input_size(folder: Path) -> tuple[int, int]:
    """The height and width at which a backbone sees."""
    if hub.is_timm(folder):
        _, height, width = hub.config_in(folder)["pretrained_cfg"]["input_size"]
        return height, width
    from transformers import AutoConfig

    config = AutoConfig.from_pretrained(folder)
    side = getattr(getattr(config, "vision_config", config), "image_size", 224)
    return side, side


def squeezed(image: Image.Image, size: Sequence[int]) -> np.ndarray:
    """Not cropped: what matters may be at the edge."""
    return np.asarray(image.resize((size[1], size[0]), Image.Resampling.BILINEAR))


class PixelEncoder:
    def __init__(self, settings: PixelSettings, threads: int) -> None:
        grid = settings.grid if isinstance(settings, ImageSettings) else 1

        def compile_into(folder: Path) -> None:
            import torch

            from hatesift.encoders.image.pixel_network import PixelNetwork

            network = PixelNetwork(hub.fetch(settings), grid)
            example = {"pixels": torch.zeros(2, 3, *network.size, dtype=torch.uint8)}
            runtime.export(network, example, {"pixels": [0]}, settings.precision, folder / "pixels.onnx")
            np.save(folder / "size.npy", network.size)

        if runtime.has_gpu():
            from hatesift.encoders.image.pixel_network import PixelNetwork

            network = PixelNetwork(hub.fetch(settings), grid)
            self._run, self._batch, self._size = runtime.eager(network, "cuda"), _BATCH_ON_GPU, list(network.size)
        else:
            key = [settings.backbone, settings.revision, settings.precision, runtime.GRAPH_VERSION]
            folder = hub.made_once("pixels" if grid == 1 else f"regions{grid}", key, compile_into)
            self._run, self._batch = runtime.compiled(folder / "pixels.onnx", threads), 1
            self._size = np.load(folder / "size.npy").tolist()

    def embed(self, images: Sequence[Image.Image]) -> np.ndarray:
        """Maps RGB pictures of any size to [pictures, dim], or with a grid to [pictures, regions, dim]."""
        pixels = np.stack([squeezed(image, self._size).transpose(2, 0, 1) for image in images])
        batches = (np.ascontiguousarray(pixels[at : at + self._batch]) for at in range(0, len(pixels), self._batch))
        return np.concatenate([self._run({"pixels": batch})[0] for batch in batches])
