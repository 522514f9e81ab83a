"""DINO's multi-crop views (Caron et al., 2021), with quarter turns added."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from datamodules.errors import UserError
from datamodules.views import colour, draws, geometry
from datamodules.views.batch import render

JITTER = draws.Jitter((0.4, 0.4, 0.2, 0.1), probability=0.8)
GREY_CHANCE = 0.2
BLUR_SIGMAS = (0.1, 2.0)


class MultiCropViews:
    """`global` (2 * B, 3, size, size) and `local` (local_crops * B, 3, local_size, local_size).

    Both hold all images' first crop, then all images' second, and so on. A crop is flipped and
    turned, then by chance jittered (brightness, contrast, saturation, hue, in that order), made
    grey, blurred and solarised. The blur's width scales with size / 224.
    """

    def __init__(
        self,
        *,
        size: int,
        local_size: int,
        local_crops: int,
        global_scale: Sequence[float],
        local_scale: Sequence[float],
    ) -> None:
        if local_crops < 0:
            raise UserError(f"local_crops is {local_crops}. Set it to 0 or more.")
        large, small, zoom = draws.Boxes(global_scale), draws.Boxes(local_scale), size / 224
        self.crops = {
            "global": _Crops(size, large, zoom, blur=[1.0, 0.1], solarise=[0.0, 0.2]),
            "local": _Crops(local_size, small, zoom, [0.5] * local_crops, [0.0] * local_crops),
        }

    def __call__(self, images: Tensor, generator: Generator) -> dict[str, Tensor]:
        return {name: crops(images, generator) for name, crops in self.crops.items()}


@dataclass(frozen=True)
class _Crops:
    """An image's crops of one size. `blur` and `solarise` hold a probability for each of them."""

    size: int
    boxes: draws.Boxes
    zoom: float
    blur: list[float]
    solarise: list[float]

    def __call__(self, images: Tensor, generator: Generator) -> Tensor:
        batch, count = len(images), len(images) * len(self.blur)
        if not count:
            return images.new_empty((0, 3, self.size, self.size), dtype=torch.float32)
        sigmas = draws.uniform(*BLUR_SIGMAS, (count,), generator) * self.zoom
        crops = render(
            self._view,
            self.size,
            images,
            self.boxes(count, images.shape[-1], generator),
            draws.orientations(count, generator, flips=True, turns=True),
            JITTER(count, generator),
            draws.chance(GREY_CHANCE, count, generator),
            draws.chance(torch.tensor(self.blur).repeat(batch), count, generator) * sigmas,
            draws.chance(torch.tensor(self.solarise).repeat(batch), count, generator),
        )
        return torch.cat(crops.unflatten(0, (batch, -1)).unbind(1))

    def _view(
        self,
        images: Tensor,
        boxes: Tensor,
        orientations: Tensor,
        factors: Tensor,
        grey: Tensor,
        sigmas: Tensor,
        solarise: Tensor,
    ) -> Tensor:
        crops = geometry.resized_crop(images, boxes, self.size, orientations)
        crops = colour.grey_(colour.jitter_(crops, factors), grey)
        radius = min(math.ceil(3 * BLUR_SIGMAS[1] * self.zoom), self.size - 1)
        crops = geometry.blur(crops, sigmas, radius)
        return colour.solarise_(crops, solarise) if any(self.solarise) else crops
