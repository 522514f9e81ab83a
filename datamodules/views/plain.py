"""What a set of views is, and the views for scoring and for supervised training."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Generator, Tensor

from datamodules.views import colour, draws, geometry
from datamodules.views.batch import render


class Views(Protocol):
    """Makes a batch's network inputs, on the device that holds it.

    `images` is uint8, (B, 3, S, S) and best channels-last. Every parameter is drawn from the CPU
    `generator`, anew for each image and tile. The results are float32 in [0, 1], channels-last,
    and not normalised.
    """

    def __call__(self, images: Tensor, generator: Generator) -> dict[str, Tensor]: ...


class PlainViews:
    """`inputs`: the whole image, resized with antialiasing."""

    def __init__(self, *, size: int) -> None:
        self.size = size

    def __call__(self, images: Tensor, generator: Generator | None = None) -> dict[str, Tensor]:
        resized = geometry.resize(images, self.size)
        return {"inputs": geometry.to_unit(resized.contiguous(memory_format=torch.channels_last))}


class AugmentedViews:
    """`inputs`: a random resized crop with both flips, quarter turns and colour jitter.

    `scale` bounds the crop's share of the area. `jitter` is the strength of (brightness,
    contrast, saturation, hue), which are applied in that order.
    """

    def __init__(self, *, size: int, scale: Sequence[float], jitter: Sequence[float]) -> None:
        self.size = size
        self.boxes = draws.Boxes(scale)
        self.jitter = draws.Jitter(jitter)

    def __call__(self, images: Tensor, generator: Generator) -> dict[str, Tensor]:
        count = len(images)
        boxes = self.boxes(count, images.shape[-1], generator)
        orientations = draws.orientations(count, generator, flips=True, turns=True)
        factors = self.jitter(count, generator)
        return {"inputs": render(self._view, self.size, images, boxes, orientations, factors)}

    def _view(self, images: Tensor, boxes: Tensor, orientations: Tensor, factors: Tensor) -> Tensor:
        crops = geometry.resized_crop(images, boxes, self.size, orientations)
        return colour.jitter_(crops, factors)
