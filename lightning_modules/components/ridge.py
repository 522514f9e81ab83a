"""Kernel ridge regression on frozen features, which learns well from twenty labels or thousands.

It is solved in closed form, so it has no epochs to choose and needs no validation set.
"""

from math import sqrt
from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_modules.components.heads import LinearHead, in_fp32

Positive = Annotated[float, "above 0"]
SURE = 4.0  # the logit that a melanoma is drawn to, and minus that for a benign lesion
_CENTRES_PER_IMAGE = 5
_PRIOR = 4  # how many images the mean variance counts for
_JITTER = 1e-3  # with few images the centres are nearly redundant
_CHUNK = 4096  # images at a time, which bounds the memory


class RidgeHead(LinearHead):
    """A linear head plus a weighted sum of Gaussian bumps around `centres`."""

    origin: Tensor
    reach: Tensor
    centres: Tensor
    heights: Tensor

    def __init__(self, width: int, bottleneck: int, centres: int) -> None:
        super().__init__(width, bottleneck)
        self.register_buffer("origin", torch.zeros(width))
        self.register_buffer("reach", torch.ones(width))
        self.register_buffer("centres", torch.zeros(centres, width, dtype=torch.float16))
        self.register_buffer("heights", torch.zeros(centres))

    def place(self, embedded: Tensor) -> Tensor:
        """Where features lie among the centres, in widths of a bump."""
        return (embedded - self.origin) / self.reach

    def bumps(self, embedded: Tensor) -> Tensor:
        """(B, centres)."""
        return _kernel(self.place(embedded), self.centres.float())

    def classify(self, embedded: Tensor) -> Tensor:
        with in_fp32(embedded):
            return super().classify(embedded) + self.bumps(embedded) @ self.heights


@torch.no_grad()
def ridge(
    features: Tensor,
    labels: Tensor,
    shares: Tensor | None = None,
    head: LinearHead | None = None,
    anchors: Tensor | None = None,
    *,
    penalty: Positive,
    sharpness: Positive,
    centres: Annotated[int, "above 0"],
    seed: int,
    answer_weight: Positive = 1.0,
) -> RidgeHead:
    """Learn `labels` (N,) from `features` (N, D), as a correction to `head` if there is one.

    `anchors` are the features that `head` was fitted to: holding its logits still there does the
    work of fitting both sets at once. `shares` weigh the images, and after them the anchors.
    Against an anchor, a labelled image counts `answer_weight` times.
    """
    if not isinstance(head, RidgeHead):
        head = _without_bumps(head, features, sharpness)
    # Each fit brings centres of its own, as a new clinic's images may be far from the old ones.
    count = min(centres, _CENTRES_PER_IMAGE * len(features))
    blends = _blends(head.place(head.embed(features)), count, seed)
    head.centres = torch.cat([head.centres, blends.half()])
    head.heights = F.pad(head.heights, (0, count))
    logits, signs = head(features), 2 * labels - 1
    # An image that is already beyond its goal is not pulled back.
    errors = signs * (SURE - signs * logits).clamp(min=0)
    weights = torch.ones(len(features))
    if anchors is not None:
        weights = F.pad(answer_weight * weights, (0, len(anchors)), value=1)
        features = torch.cat([features, anchors])
        errors = F.pad(errors, (0, len(anchors)))
    weights *= 1 if shares is None else shares
    points = head.centres.double()
    prior = _kernel(points, points) + _JITTER * torch.eye(len(points))
    left = penalty * torch.block_diag(prior, prior.new_ones(1))  # the last unknown is the bias
    right = left.new_zeros(len(left))
    for chunk in torch.arange(len(features)).split(_CHUNK):
        design = F.pad(head.bumps(head.embed(features[chunk])), (0, 1), value=1).double()
        weighted = design.T * weights[chunk]
        left += weighted @ design
        right += weighted @ errors[chunk].double()
    solved = torch.linalg.solve(left, right).float()
    head.heights += solved[:-1]
    head.linear.bias.add_(solved[-1])
    return head


def _without_bumps(start: LinearHead | None, features: Tensor, sharpness: float) -> RidgeHead:
    """A head that predicts as `start` does, with a kernel as wide as these features' spread."""
    width = features.shape[1]
    head = RidgeHead(width, start.hidden if start else 0, centres=0).eval()
    head.reach *= sqrt(width / sharpness)
    if start:
        head.load_state_dict(start.state_dict(), strict=False)
        embedded = head.embed(features)
        head.origin, head.reach = embedded.mean(dim=0), head.reach * _spread(embedded)
    else:
        head.mean, head.scale = features.mean(dim=0), _spread(features)
    return head


def _spread(features: Tensor) -> Tensor:
    """Each feature's, drawn towards the mean of all: a few images say little about any one."""
    if (features == features[0]).all():
        return torch.ones(features.shape[1])
    variance, count = features.var(dim=0, correction=0), len(features)
    return ((count * variance + _PRIOR * variance.mean()) / (count - 1 + _PRIOR)).sqrt()


def _blends(points: Tensor, count: int, seed: int) -> Tensor:
    """Random blends of all the points, which are spread as those are.

    The usual centres are single images. These keep any one patient's features out of an exported
    model, and bound its size.
    """
    generator, mean = torch.Generator().manual_seed(seed), points.mean(dim=0)
    blends = torch.zeros(count, len(mean))
    for chunk in (points - mean).split(_CHUNK):
        blends += torch.randn(count, len(chunk), generator=generator) @ chunk
    return mean + blends / sqrt(len(points))


def _kernel(a: Tensor, b: Tensor) -> Tensor:
    return torch.exp(a @ b.T - (a.square().sum(1, keepdim=True) + b.square().sum(1)) / 2)
