"""Random parameters for the views: one row for each picture, drawn on the CPU."""

import math
from collections.abc import Sequence

import torch
from torch import Generator, Tensor

from datamodules.errors import UserError

ASPECT_RATIOS = (3 / 4, 4 / 3)
BOX_ATTEMPTS = 10


def uniform(low: float, high: float, shape: tuple[int, ...], generator: Generator) -> Tensor:
    return torch.empty(shape).uniform_(low, high, generator=generator)


def chance(probability: float | Tensor, count: int, generator: Generator) -> Tensor:
    """(count,) booleans, each true with `probability`."""
    return torch.rand(count, generator=generator) < probability


def orientations(count: int, generator: Generator, *, flips: bool, turns: bool) -> Tensor:
    """(count, 3) rows of (horizontal flip, vertical flip, quarter turns); 0 where switched off."""
    choices = torch.tensor([2 if flips else 1, 2 if flips else 1, 4 if turns else 1])
    return torch.randint(4, (count, 3), generator=generator) % choices


def corners(count: int, slack: int, generator: Generator) -> Tensor:
    """(count, 2) rows of (top, left) for a window `slack` pixels smaller than its image."""
    return torch.randint(slack + 1, (count, 2), generator=generator)


class Boxes:
    """Draws (top, left, height, width) rows that cover a share of a square image within `scale`.

    As in `RandomResizedCrop`, the first of ten attempts that fits wins, else the whole image.
    """

    def __init__(self, scale: Sequence[float]) -> None:
        if len(scale) != 2 or not 0 < scale[0] <= scale[1] <= 1:
            raise UserError(
                f"A crop scale of {list(scale)} cannot be used. Give the least and the most of "
                "the image's area to keep, as [least, most] with 0 < least <= most <= 1."
            )
        self.least, self.most = scale

    def __call__(self, count: int, side: int, generator: Generator) -> Tensor:
        shape = (count, BOX_ATTEMPTS, 1)
        area = uniform(self.least, self.most, shape, generator) * side**2
        narrowest, widest = map(math.log, ASPECT_RATIOS)
        ratio = uniform(narrowest, widest, shape, generator).exp()
        attempts = torch.cat([area / ratio, area * ratio], 2).sqrt().round().clamp(min=1)
        attempts = torch.cat([attempts, torch.full((count, 1, 2), side)], 1)
        first = (attempts <= side).all(2).byte().argmax(1)
        extent = attempts[torch.arange(count), first]
        corner = torch.rand(count, 2, generator=generator) * (side - extent + 1)
        return torch.cat([corner, extent], 1).long()


class Jitter:
    """Draws (brightness, contrast, saturation, hue) rows, with `ColorJitter`'s strengths."""

    def __init__(self, strengths: Sequence[float], probability: float = 1.0) -> None:
        if len(strengths) != 4 or not (all(s >= 0 for s in strengths) and strengths[3] <= 0.5):
            raise UserError(
                f"A jitter of {list(strengths)} cannot be used. Give [brightness, contrast, "
                "saturation, hue], none below 0 and hue at most 0.5."
            )
        self.unchanged = torch.tensor([1.0, 1.0, 1.0, 0.0])
        spread = torch.tensor(list(strengths), dtype=torch.float32)
        self.low, self.high = self.unchanged - spread, self.unchanged + spread
        self.low[:3].clamp_(min=0)
        self.probability = probability

    def __call__(self, count: int, generator: Generator) -> Tensor:
        factors = self.low.lerp(self.high, torch.rand(count, 4, generator=generator))
        return factors.where(chance(self.probability, count, generator)[:, None], self.unchanged)
