"""Resizing, cropping, flips, quarter turns and blur of square images, each by its own parameters.

Results are planar (contiguous), the layout in which the colour operations are fastest. Nothing
here is a matrix product or a convolution, so autocast and TF32 cannot lower the precision.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional


def scaled(paper_pixels: int, size: int) -> int:
    """A length that the papers give for a 224 px view, for a view of `size`."""
    return max(1, round(paper_pixels * size / 224))


def resize(images: Tensor, size: int) -> Tensor:
    """uint8 images at a new size, antialiased; devices agree to one level in 255."""
    if images.shape[-1] == size:
        return images
    # Only the CPU has a uint8 kernel, and it is several times faster than its float one.
    source = images if images.device.type == "cpu" else images.float()
    resized = functional.interpolate(source, (size, size), mode="bilinear", antialias=True)
    return resized.round_().byte() if resized.is_floating_point() else resized


def to_unit(images: Tensor) -> Tensor:
    """uint8 images as float32 in [0, 1]."""
    return images.float().div_(255)


def cut(images: Tensor, corners: Tensor, size: int, orientations: Tensor) -> Tensor:
    """Windows of `size` at `corners` (top, left), flipped and then turned anticlockwise.

    There may be several consecutive rows for each image: (B, 3, S, S) -> (rows, 3, size, size).
    """
    batch, side = len(images), images.shape[-1]
    flip_y, flip_x, swap = _reflections(orientations)
    steps = torch.arange(size, device=images.device)
    ys = (corners[:, :1] + torch.where(flip_y, size - 1 - steps, steps)) * side
    xs = corners[:, 1:] + torch.where(flip_x, size - 1 - steps, steps)
    pixels = torch.where(swap, xs, ys)[:, :, None] + torch.where(swap, ys, xs)[:, None, :]
    index = pixels.view(batch, -1, 1, size * size).expand(-1, -1, 3, -1)
    source = images.flatten(2)[:, None].expand(-1, index.shape[1], -1, -1)
    return source.gather(3, index).view(-1, 3, size, size)


def resized_crop(images: Tensor, boxes: Tensor, size: int, orientations: Tensor) -> Tensor:
    """`boxes` (top, left, height, width) of uint8 images, antialiased to `size`, in [0, 1].

    They are flipped and then turned anticlockwise.
    """
    side = images.shape[-1]
    rows = _mix_rows(images.float().contiguous(), *_taps(boxes[:, 0], boxes[:, 2], side, size))
    columns = _mix_rows(rows.mT.contiguous(), *_taps(boxes[:, 1], boxes[:, 3], side, size))
    return (
        cut(columns.mT, torch.zeros_like(boxes[:, :2]), size, orientations).div_(255).clamp_(0, 1)
    )


def blur(images: Tensor, sigmas: Tensor, radius: int) -> Tensor:
    """Gaussian blur over 2 * radius + 1 pixels, reflected at the edges. A sigma of 0 is none."""
    last = images.shape[-1] - 1
    offsets = torch.arange(-radius, radius + 1, device=images.device)
    weights = (-0.5 * (offsets / sigmas[:, None, None].clamp(min=1e-3)) ** 2).softmax(2)
    taps = torch.arange(last + 1, device=images.device)[None, :, None] + offsets
    taps = last - (last - taps.abs()).abs()
    for _ in range(2):
        images = _mix_rows(images, taps, weights).mT.contiguous()
    return images.clamp_(0, 1)


def _reflections(orientations: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Flips and turns as (N, 1) flags: reverse the rows, reverse the columns, then transpose."""
    horizontal, vertical, turns = orientations.split(1, dim=1)
    return (vertical == 1) ^ (turns >= 2), (horizontal == 1) ^ (turns % 3 != 0), turns % 2 == 1


def _taps(start: Tensor, length: Tensor, side: int, size: int) -> tuple[Tensor, Tensor]:
    """The source pixels and triangle-filter weights of each output pixel: (N, size, taps) each."""
    length = length[:, None, None]
    step = length / size
    support = step.clamp(min=1)
    centres = (torch.arange(size, device=start.device)[:, None] + 0.5) * step - 0.5
    count = math.ceil(2 * max(side / size, 1))
    taps = (centres - support).floor() + torch.arange(1, count + 1, device=start.device)
    weights = (support - (taps - centres).abs()).clamp_(min=0) * ((taps >= 0) & (taps < length))
    return (taps.long() + start[:, None, None]).clamp_(0, side - 1), weights / weights.sum(2, True)


def _mix_rows(images: Tensor, taps: Tensor, weights: Tensor) -> Tensor:
    """Weighted sums of a few rows each: a banded matrix product that skips the zeros."""
    batch, channels, height, width = images.shape
    planes = torch.arange(batch * channels, device=images.device).view(batch, channels, 1, 1)
    index = planes * height + taps[:, None]
    mixed = functional.embedding_bag(
        index.flatten(0, 2),
        images.reshape(-1, width),
        per_sample_weights=weights[:, None].expand_as(index).flatten(0, 2),
        mode="sum",
    )
    return mixed.view(batch, channels, -1, width)
