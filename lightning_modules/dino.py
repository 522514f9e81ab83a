"""DINO (Caron et al., 2021), continued from released weights as in paper 2."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from datamodules.batches import Batch
from lightning_modules.components.backbones import Backbone
from lightning_modules.components.heads import DINOHead
from lightning_modules.components.losses import dino_loss
from lightning_modules.components.optimisers import (
    Optimizer,
    cosine,
    groups,
    optimiser,
    progress,
    steps_per_epoch,
    warm_cosine,
)

LR_BATCH = 256


class DINO(LightningModule):
    """A student learns to match, from any crop, what its moving average says of the large ones.

    Batches hold `global` and `local` crops, view by view. The first `head_epochs` train only the
    new head, which would otherwise ruin the released weights. Each phase has its own warm-up and
    cosine, and learning rates are for a batch of 256. `teacher_momentum` and `weight_decay` go
    from their first value to their second over the whole run. `backbone` is the teacher's, and
    is what later stages start from. Under DDP, set `find_unused_parameters=True`.
    """

    centre: Tensor

    def __init__(
        self,
        backbone: Backbone,
        *,
        hidden: int,
        bottleneck: int,
        prototypes: int,
        student_temperature: float,
        teacher_temperature: float,
        centre_momentum: float,
        teacher_momentum: Sequence[float],
        head_epochs: int,
        warmup_epochs: int,
        optimizer: Optimizer,
        head_lr: float,
        lr: float,
        min_lr: float,
        momentum: float,
        weight_decay: Sequence[float],
        clip: float,
    ) -> None:
        super().__init__()
        self.student = backbone
        self.student_head = DINOHead(backbone.width, hidden, bottleneck, prototypes)
        self.backbone = deepcopy(backbone).requires_grad_(False)
        self.teacher_head = deepcopy(self.student_head).requires_grad_(False)
        self.register_buffer("centre", torch.zeros(prototypes))
        self.student_temperature, self.teacher_temperature = (
            student_temperature,
            teacher_temperature,
        )
        self.centre_momentum, self.teacher_momentum = centre_momentum, teacher_momentum
        self.head_epochs, self.warmup_epochs = head_epochs, warmup_epochs
        self.optimizer, self.head_lr, self.lr, self.min_lr = optimizer, head_lr, lr, min_lr
        self.momentum, self.weight_decay, self.clip = momentum, weight_decay, clip

    @property
    def head_only(self) -> bool:
        return self.current_epoch < self.head_epochs

    def on_train_epoch_start(self) -> None:
        self.student.train(not self.head_only)
        self.backbone.train(not self.head_only)

    def training_step(self, batch: Batch, batch_idx: int) -> dict[str, Tensor]:
        images = len(batch["index"])
        with torch.set_grad_enabled(not self.head_only):
            features = [
                self.student(batch[crops]) for crops in ("global", "local") if len(batch[crops])
            ]
        student = self.student_head(torch.cat(features))
        with torch.no_grad():
            # While both are frozen, the teacher's backbone is the student's.
            seen = features[0] if self.head_only else self.backbone(batch["global"])
            teacher = self.teacher_head(seen)
            targets = ((teacher - self.centre) / self.teacher_temperature).softmax(dim=1)
            mean = self.trainer.strategy.reduce(teacher.mean(dim=0), reduce_op="mean")
            self.centre.lerp_(mean, 1 - self.centre_momentum)
        guesses, answers = (x.unflatten(0, (-1, images)) for x in (student, targets))
        loss = dino_loss(guesses, answers, self.student_temperature)
        self.log("train/loss", loss)
        return {"loss": loss, "teacher": targets}

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        per_epoch, end = steps_per_epoch(self.trainer), int(self.trainer.estimated_stepping_batches)
        thaw = min(self.head_epochs * per_epoch, end)
        first, last, lr = (0, thaw, self.head_lr) if self.head_only else (thaw, end, self.lr)
        lr *= len(batch["index"]) * self.trainer.world_size / LR_BATCH
        step, steps = self.global_step - first, last - first
        factor = warm_cosine(step, steps, self.warmup_epochs * per_epoch, min(self.min_lr / lr, 1))
        done = progress(self.trainer)
        self._ema = cosine(self.teacher_momentum[0], self.teacher_momentum[1], done)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = lr * factor
            if group["params"][0].ndim > 1:
                group["weight_decay"] = cosine(self.weight_decay[0], self.weight_decay[1], done)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self.current_epoch == 0:
            self.student_head.last.weight.grad = None
        # Each tensor is clipped on its own; Lightning's setting would clip their joint norm.
        gradients = [p.grad for p in self.parameters() if p.grad is not None]
        norms = torch.stack(torch._foreach_norm(gradients))
        torch._foreach_mul_(gradients, (self.clip / (norms + 1e-6)).clamp(max=1).unbind())

    @torch.no_grad()
    def on_train_batch_end(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        teacher: list[Tensor] = [*self.teacher_head.parameters()]
        student: list[Tensor] = [*self.student_head.parameters()]
        if not self.head_only:
            teacher += self.backbone.parameters()
            student += self.student.parameters()
        torch._foreach_lerp_(teacher, student, 1 - self._ema)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        trained = groups(self.parameters(), self.lr, self.weight_decay[0])
        return optimiser(self.optimizer, trained, self.momentum, self.trainer)
