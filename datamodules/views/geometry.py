"""Resizing, cropping, flips, quarter turns and blur of square images, each by its own parameters.

`cut` and `resized_crop` take the same number of consecutive rows of parameters for each image, and
give a picture for each row, planar (contiguous), which is where colour operations are fastest.
Nothing here is a matrix product or a convolution, so autocast and TF32 cannot lower the precision.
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
    """Windows of `size` at `corners` (top, left), flipped and then turned anticlockwise."""
    batch, channels, side, _ = images.shape
    per_image, per_channel, per_row, per_column = images.stride()
    flip_y, flip_x, swap = _reflections(orientations)
    steps = torch.arange(size, device=images.device)
    ys = (corners[:, :1] + torch.where(flip_y, size - 1 - steps, steps)) * per_row
    xs = (corners[:, 1:] + torch.where(flip_x, size - 1 - steps, steps)) * per_column
    offsets = torch.where(swap, xs, ys)[:, :, None] + torch.where(swap, ys, xs)[:, None, :]
    index = offsets.view(batch, 1, -1).expand(-1, channels, -1)
    # Addressing by strides reads any layout where it lies, so that this is one pass in all.
    span = (side - 1) * (per_row + per_column) + 1
    source = images.as_strided((batch, channels, span), (per_image, per_channel, 1))
    windows = source.gather(2, index).view(batch, channels, -1, size, size)
    return windows.transpose(1, 2).flatten(0, 1).contiguous()


def resized_crop(images: Tensor, boxes: Tensor, size: int, orientations: Tensor) -> Tensor:
    """`boxes` (top, left, height, width) of uint8 images, antialiased to `size`, in [0, 1].

    They are flipped and then turned anticlockwise.
    """
    side = images.shape[-1]
    top, left, height, width = boxes.unbind(1)
    rows = images.permute(0, 2, 3, 1).flatten(2).float()
    rows = _mix_rows(rows, *_taps(top, height, side, size))
    columns = rows.mT.reshape(len(boxes), side, -1)
    columns = _mix_rows(columns, *_taps(left, width, side, size))
    crops = columns.unflatten(2, (-1, size)).permute(0, 2, 3, 1)
    return cut(crops, torch.zeros_like(boxes[:, :2]), size, orientations).div_(255).clamp_(max=1)


def blur(images: Tensor, sigmas: Tensor, radius: int) -> Tensor:
    """Gaussian blur over 2 * radius + 1 pixels, reflected at the edges. A sigma of 0 is none."""
    planes, last = images.flatten(0, 1), images.shape[-1] - 1
    sigmas = sigmas[:, None].expand(images.shape[:2]).reshape(-1, 1, 1).clamp(min=1e-3)
    offsets = torch.arange(-radius, radius + 1, device=images.device)
    weights = (-0.5 * (offsets / sigmas) ** 2).softmax(2)
    taps = torch.arange(last + 1, device=images.device)[:, None] + offsets
    taps, weights = torch.broadcast_tensors(last - (last - taps.abs()).abs(), weights)
    for _ in range(2):
        planes = _mix_rows(planes, taps, weights).mT
    return planes.view_as(images).clamp_(max=1)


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


def _mix_rows(matrices: Tensor, taps: Tensor, weights: Tensor) -> Tensor:
    """Weighted sums of a few rows each: a banded matrix product that skips the zeros.

    (B, height, width) and two of (N, size, taps) give (N, size, width).
    """
    batch, height, width = matrices.shape
    first_rows = torch.arange(0, batch * height, height, device=matrices.device)
    index = taps.reshape(batch, -1, taps.shape[2]) + first_rows[:, None, None]
    mixed = functional.embedding_bag(
        index.flatten(0, 1),
        matrices.contiguous().view(-1, width),
        per_sample_weights=weights.flatten(0, 1),
        mode="sum",
    )
    return mixed.view(len(taps), -1, width)
