"""An image and its transformed version, for PIRL's jigsaw and rotation tasks.

`jitter` is the strength of (brightness, contrast, saturation, hue), applied in that order. The
lengths in the docstrings are for a `size` of 224, and scale with it.
"""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor

from datamodules.views import colour, draws, geometry
from datamodules.views.batch import render

GRID = 3


class JigsawViews:
    """`inputs` (B, 3, 224, 224), the whole image, and `transformed` (B * 9, 3, 64, 64), its tiles.

    A tile is cut at random from one 85 px cell of the image at 255 px. An image's nine tiles are
    consecutive, row by row. The image and each tile get their own flips and jitter.
    """

    def __init__(self, *, size: int, jitter: Sequence[float]) -> None:
        self.size = size
        self.cell = geometry.scaled(85, size)
        self.tile = geometry.scaled(64, size)
        self.jitter = draws.Jitter(jitter)

    def __call__(self, images: Tensor, generator: Generator) -> dict[str, Tensor]:
        count = len(images)
        starts = torch.arange(GRID) * self.cell
        cells = torch.cartesian_prod(starts, starts).repeat(count, 1)
        tiles = cells + draws.corners(len(cells), self.cell - self.tile, generator)
        whole = torch.zeros(count, 2, dtype=torch.long)
        views = {}
        for name, side, corners, size in (
            ("inputs", self.size, whole, self.size),
            ("transformed", GRID * self.cell, tiles, self.tile),
        ):
            flips = draws.orientations(len(corners), generator, flips=True, turns=False)
            factors = self.jitter(len(corners), generator)
            views[name] = _windows(geometry.resize(images, side), corners, size, flips, factors)
        return views


class RotationViews:
    """`inputs` and `transformed` (B, 3, 224, 224): two jittered crops of the image at 300 px.

    The second is turned by 0, 90, 180 or 270 degrees.
    """

    def __init__(self, *, size: int, jitter: Sequence[float]) -> None:
        self.size = size
        self.side = geometry.scaled(300, size)
        self.jitter = draws.Jitter(jitter)

    def __call__(self, images: Tensor, generator: Generator) -> dict[str, Tensor]:
        count = len(images)
        resized = geometry.resize(images, self.side)
        views = {}
        for name, turned in (("inputs", False), ("transformed", True)):
            corners = draws.corners(count, self.side - self.size, generator)
            turns = draws.orientations(count, generator, flips=False, turns=turned)
            factors = self.jitter(count, generator)
            views[name] = _windows(resized, corners, self.size, turns, factors)
        return views


def _windows(
    images: Tensor, corners: Tensor, size: int, orientations: Tensor, factors: Tensor
) -> Tensor:
    def view(images: Tensor, corners: Tensor, orientations: Tensor, factors: Tensor) -> Tensor:
        windows = geometry.cut(images, corners, size, orientations)
        return colour.jitter_(geometry.to_unit(windows), factors)

    return render(view, size, images, corners, orientations, factors)
