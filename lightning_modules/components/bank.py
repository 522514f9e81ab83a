"""PIRL's memory bank."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class MemoryBank(nn.Module):
    """A running average of each image's representation, as unit rows (N, D)."""

    rows: Tensor

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.register_buffer("rows", torch.zeros(size, width))

    def candidates(self, index: Tensor, negatives: int) -> Tensor:
        """(B, 1 + K): each image's own row, then K <= N - 1 others, drawn without replacement."""
        chance = torch.rand(len(index), len(self.rows), device=index.device)
        chance.scatter_(1, index[:, None], -1.0)
        others = chance.topk(min(negatives, len(self.rows) - 1), sorted=False).indices
        return torch.cat([index[:, None], others], dim=1)

    @torch.no_grad()
    def update(self, index: Tensor, vectors: Tensor, momentum: float) -> None:
        mixed = momentum * self.rows[index] + (1 - momentum) * F.normalize(vectors.float())
        self.rows[index] = F.normalize(mixed)
