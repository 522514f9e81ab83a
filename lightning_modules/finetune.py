"""Supervised training of a whole network, its last blocks, or a linear layer on top of it."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.batches import Batch
from lightning_modules.classifier import Classifier
from lightning_modules.components.backbones import Backbone
from lightning_modules.components.heads import LinearHead
from lightning_modules.components.optimisers import (
    Optimizer,
    groups,
    optimiser,
    scale_lr,
    warm_cosine,
)


class Finetune(Classifier):
    """Binary cross-entropy on batches of `inputs` and `label`.

    The cosine schedule warms up over the first tenth of the steps. In a short run the new head
    needs a higher rate than the backbone, or its logits stay too small to ever call a melanoma.
    Going down from the backbone's last block, each gets `layer_decay` of the rate above it.
    """

    def __init__(
        self,
        backbone: nn.Module,
        head: LinearHead,
        *,
        trainable: str | int,
        optimizer: Optimizer,
        lr: float,
        head_lr_factor: float,
        momentum: float,
        weight_decay: float,
        schedule: Literal["constant", "cosine"],
        layer_decay: float = 1.0,
    ) -> None:
        super().__init__(backbone, head, trainable)
        self.optimizer, self.lr, self.momentum = optimizer, lr, momentum
        self.weight_decay, self.schedule = weight_decay, schedule
        self.head_lr_factor, self.layer_decay = head_lr_factor, layer_decay

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        if self.schedule == "cosine":
            steps = int(self.trainer.estimated_stepping_batches)
            scale_lr(self.trainer, warm_cosine(self.global_step, steps, steps // 10))

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        loss = F.binary_cross_entropy_with_logits(self(batch["inputs"]), batch["label"])
        self.log("train/loss", loss)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        blocks = [list(self.backbone.parameters())]
        if self.layer_decay != 1 and isinstance(self.backbone, Backbone):
            blocks = self.backbone.blocks()
        trained = []
        for below, block in enumerate(reversed(blocks)):
            trained += groups(block, self.lr * self.layer_decay**below, self.weight_decay)
        trained += groups(self.head.parameters(), self.lr * self.head_lr_factor, self.weight_decay)
        return optimiser(self.optimizer, trained, self.momentum, self.trainer)
