"""Applies an operation with per-image parameters to a batch, on the batch's device."""

from collections.abc import Callable

import torch
from torch import Tensor

# Pixels worked on at a time on a CPU, so that an operation's many passes stay in its cache.
CPU_CHUNK_PIXELS = 4 * 224 * 224


def render(view: Callable[..., Tensor], size: int, images: Tensor, *parameters: Tensor) -> Tensor:
    """`view(images, *parameters)` as a float32, channels-last (N, 3, size, size) tensor.

    Each parameter is a CPU tensor with the same whole number of consecutive rows for each image,
    and `view` makes one picture from each row.
    """
    device, count = images.device, len(parameters[0])
    # Only CUDA takes its own copy of the source before a non-blocking transfer returns.
    moved = [rows.to(device, non_blocking=device.type == "cuda") for rows in parameters]
    out = images.new_empty((count, size, size, 3), dtype=torch.float32).permute(0, 3, 1, 2)
    each = count // len(images)
    step = max(1, CPU_CHUNK_PIXELS // (each * size**2)) if device.type == "cpu" else len(images)
    for start in range(0, len(images), step):
        part = slice(start * each, (start + step) * each)
        out[part] = view(images[start : start + step], *(rows[part] for rows in moved))
    return out
