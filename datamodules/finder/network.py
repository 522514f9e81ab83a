"""A small segmentation network, and the box around what it marks."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor, nn

# Stored models expect this finder's crops, so other weights would need another name of crop.
WEIGHTS = Path(__file__).with_name("weights.safetensors")
SIDE = 96  # of the square that the whole image is squeezed into
REACH = 2.15  # in standard deviations: an ellipse ends at 2, and ragged lesions reach further


class Finder(nn.Module):
    """Images in [0, 1], (B, 3, SIDE, SIDE) -> lesion logits (B, SIDE / 4, SIDE / 4)."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_layer(5, 16, stride=2), _layer(16, 24, stride=2), _layer(24, 24))
        self.coarse = nn.Sequential(_layer(24, 40, stride=2), _layer(40, 40))
        self.context = nn.Sequential(_layer(40, 48, stride=2), _layer(48, 48), _layer(48, 40))
        self.joined = _layer(40, 24)
        self.last = nn.Sequential(_layer(24, 16), nn.Conv2d(16, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        # Colours count against the image's own mean, as lamps and skin differ between clinics.
        colours = 4 * (images - images.mean((2, 3), keepdim=True))
        # A dermoscope's black rim is darker than any lesion, and the lesion is seldom at the edge.
        brightest = images.amax(1, keepdim=True)
        offsets = torch.linspace(-1, 1, SIDE)
        radius = torch.hypot(offsets[:, None], offsets).expand_as(brightest)
        fine = self.fine(torch.cat([colours, brightest, radius], dim=1))
        coarse = self.coarse(fine)
        coarse = self.joined(coarse + F.interpolate(self.context(coarse), scale_factor=2))
        logits: Tensor = self.last(fine + F.interpolate(coarse, scale_factor=2))
        return logits[:, 0]


def extent(logits: Tensor) -> Tensor:
    """(B, 4): left, top, right and bottom as shares of the image; all of it if nothing is marked.

    The box is that of an ellipse with the marked area's moments. Unlike the outermost marked
    pixels, it hardly moves with a stray spot or with another machine's rounding.
    """
    weights = (2 * logits.sigmoid() - 0.5).clamp(0, 1) + 1e-5
    centres = (torch.arange(logits.shape[-1]) + 0.5) / logits.shape[-1]
    shares = torch.stack([weights.sum(1), weights.sum(2)], 1) / weights.sum((1, 2))[:, None, None]
    mean = shares @ centres
    reach = REACH * (shares * (centres - mean[..., None]).square()).sum(2).sqrt()
    return torch.cat([mean - reach, mean + reach], dim=1).clamp(0, 1)


def squeezed(image: Image.Image) -> Tensor:
    """uint8 (channels, SIDE, SIDE)."""
    small = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=3)
    return torch.from_numpy(np.atleast_3d(np.array(small))).permute(2, 0, 1)


@torch.no_grad()
def find(image: Image.Image) -> list[float]:
    """The `extent` of the lesion in an RGB image."""
    return extent(_shipped()(squeezed(image)[None] / 255))[0].tolist()


@cache
def _shipped() -> Finder:
    with torch.device("meta"):  # draws no random numbers, which training may be relying on
        finder = Finder()
    finder.load_state_dict(load_file(WEIGHTS), assign=True)
    return finder.float().eval()


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())
