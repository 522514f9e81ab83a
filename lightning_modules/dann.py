"""Unsupervised domain adaptation: DANN (Ganin et al., 2016) and three alternatives."""

from math import exp
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.batches import Batch
from lightning_modules.classifier import Classifier
from lightning_modules.components import losses
from lightning_modules.components.adaptable import require_adaptable
from lightning_modules.components.heads import Discriminator, LinearHead
from lightning_modules.components.optimisers import Optimizer, groups, optimiser, progress, scale_lr

Alignment = Literal["dann", "bsp", "coral", "mcc", "none"]
SPECTRAL_WEIGHT = 2e-4
CONFUSION_TEMPERATURE = 2.5


class DANN(Classifier):
    """Classifies the labelled side while making the pool's features look like its features.

    Batches hold `inputs`, labelled ones first, and their `label`. The alignment's strength
    rises from 0 to `alignment_weight`. At step 0 the module predicts as the given head does.
    """

    def __init__(
        self,
        backbone: nn.Module,
        head: LinearHead,
        discriminator: Discriminator | None = None,
        *,
        alignment: Alignment,
        alignment_weight: float,
        trainable: str | int,
        bottleneck: int,
        discriminator_width: int,
        optimizer: Optimizer,
        lr: float,
        backbone_lr_factor: float,
        momentum: float,
        weight_decay: float,
    ) -> None:
        super().__init__(backbone, head, trainable)
        head.add_bottleneck(bottleneck)
        moves = any(parameter.requires_grad for parameter in backbone.parameters())
        require_adaptable(alignment, moves or head.bottleneck is not None)
        self.discriminator = None
        if alignment in ("dann", "bsp"):
            self.discriminator = discriminator or Discriminator(head.width, discriminator_width)
        self.alignment, self.alignment_weight = alignment, alignment_weight
        self.optimizer, self.lr, self.backbone_lr_factor = optimizer, lr, backbone_lr_factor
        self.momentum, self.weight_decay = momentum, weight_decay

    def strength(self) -> float:
        """The paper's lambda."""
        return self.alignment_weight * (2 / (1 + exp(-10 * progress(self.trainer))) - 1)

    def lr_factor(self) -> float:
        return float((1 + 10 * progress(self.trainer)) ** -0.75)

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        scale_lr(self.trainer, self.lr_factor())

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        # One pass for both domains: apart, BatchNorm would hide the shift between them.
        embedded = self.head.embed(self.backbone(batch["inputs"]))
        logits, labelled = self.head.classify(embedded), len(batch["label"])
        loss = F.binary_cross_entropy_with_logits(logits[:labelled], batch["label"])
        self.log("train/loss", loss)
        if self.alignment == "none" or labelled == len(logits):
            return loss
        return loss + self._align(embedded, logits, labelled)

    def _align(self, embedded: Tensor, logits: Tensor, labelled: int) -> Tensor:
        source, target, strength = embedded[:labelled], embedded[labelled:], self.strength()
        if self.discriminator is not None:
            sides = self.discriminator(losses.reverse_gradient(embedded, strength))
            loss = losses.domain_loss(sides[:labelled], sides[labelled:])
        elif self.alignment == "coral":
            loss = strength * losses.coral_loss(source, target)
        else:
            loss = strength * losses.class_confusion(logits[labelled:], CONFUSION_TEMPERATURE)
        self.log("train/domain_loss", loss)
        if self.alignment == "bsp":
            return loss + SPECTRAL_WEIGHT * losses.spectral_penalty(source, target)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        backbone_lr = self.lr * self.backbone_lr_factor
        trained = groups(self.backbone.parameters(), backbone_lr, self.weight_decay)
        for part in filter(None, (self.head, self.discriminator)):
            trained += groups(part.parameters(), self.lr, self.weight_decay)
        return optimiser(self.optimizer, trained, self.momentum, self.trainer)
