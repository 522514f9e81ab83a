"""Metrics over a whole epoch and all ranks."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from lightning_modules.components.metrics import metrics


class Scores(Metric):
    """Collects raw logits, and counts each image once even if two ranks saw it.

    torchmetrics' own binary metrics decide for each batch whether to apply a sigmoid, which
    makes them depend on the batch size.
    """

    full_state_update = False
    rows: list[Tensor]

    def __init__(self) -> None:
        super().__init__()
        self.add_state("rows", [], dist_reduce_fx="cat")

    def update(self, index: Tensor, logits: Tensor, labels: Tensor) -> None:
        self.rows.append(torch.stack([index.float(), logits.float(), labels.float()], dim=1))

    def compute(self) -> dict[str, float]:
        rows = dim_zero_cat(self.rows).cpu()
        _, logits, labels = rows[np.unique(rows[:, 0].numpy(), return_index=True)[1]].T
        loss = float(F.binary_cross_entropy_with_logits(logits, labels))
        return {"loss": loss, **metrics(logits.numpy(), labels.numpy())}
