"""Colour operations on float (N, 3, H, W) images in [0, 1], each image by its own parameter.

They work in place, and are fastest on planar (contiguous) images.
"""

import torch
from torch import Tensor

LUMA = (0.2989, 0.587, 0.114)


def jitter_(images: Tensor, factors: Tensor) -> Tensor:
    """Brightness, contrast, saturation and hue by the four columns of `factors`.

    The order is always that one, whereas `ColorJitter` draws an order too.
    """
    brightness, contrast, saturation, hue = factors[:, :, None, None].split(1, dim=1)
    images.mul_(brightness).clamp_(max=1)
    mean = _luma(images.mean((2, 3), keepdim=True))
    images.mul_(contrast).add_(mean * (1 - contrast)).clamp_(0, 1)
    _saturate_(images, saturation).clamp_(0, 1)
    return _turn_hue_(images, hue)


def grey_(images: Tensor, chosen: Tensor) -> Tensor:
    """Turns the `chosen` images grey."""
    return _saturate_(images, (~chosen).float().view(-1, 1, 1, 1))


def solarise_(images: Tensor, chosen: Tensor) -> Tensor:
    """Inverts the values above one half in the `chosen` images."""
    return images.clamp_(max=(2 - chosen.float().view(-1, 1, 1, 1)) - images)


def _luma(images: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=1)
    return torch.mul(red, LUMA[0]).add_(green, alpha=LUMA[1]).add_(blue, alpha=LUMA[2])


def _saturate_(images: Tensor, factor: Tensor) -> Tensor:
    grey = _luma(images).mul_(1 - factor)
    return images.mul_(factor).add_(grey)


def _turn_hue_(images: Tensor, turn: Tensor) -> Tensor:
    """A pixel keeps its largest and smallest value, so there is no need to go through HSV.

    With hue in sixths of a turn, a channel is at the largest value within 1 of its own hue (red
    0, green 2, blue 4), at the smallest beyond 2, and linear in between.
    """
    red, green, blue = images.split(1, dim=1)
    high = torch.maximum(red, green).clamp_(min=blue)
    low = torch.minimum(red, green).clamp_(max=blue)
    chroma = high - low
    hue = high.sub_(red).add_(green).add_(blue).sub_(low, alpha=2)
    hue.div_(chroma.clamp(min=1e-12)).copysign_(green - blue)
    own = torch.arange(0, 6, 2, device=images.device).view(3, 1, 1)
    torch.add(hue, (6 * turn - own + 3) % 6 - 3, out=images)
    level = images.abs_().sub_(3).abs_().clamp_(1, 2)
    return torch.addcmul(low.sub_(chroma), level, chroma, out=images).clamp_(0, 1)
