"""Warns when DINO's teacher stops telling images apart."""

import warnings
from math import log
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

UNIFORM = (
    "DINO has collapsed: the teacher's outputs are uniform. "
    "Try a lower pretext.teacher_temperature or pretext.lr."
)
ALIKE = (
    "DINO has collapsed: the teacher's outputs are all alike. "
    "Try a higher pretext.teacher_temperature, or a lower pretext.centre_momentum or pretext.lr."
)


class CollapseWarning(UserWarning):
    pass


class CollapseAlarm(Callback):
    """Reads the `teacher` probabilities (B, K) that each step returns, and judges each epoch.

    Outputs have collapsed when they carry under `min_information` nats about which image they
    came from. A new head carries none either, so the first `grace_steps` are not judged.
    """

    def __init__(self, *, min_information: float, grace_steps: int) -> None:
        self.min_information, self.grace_steps = min_information, grace_steps
        self.steps: list[Tensor] = []
        self.prototypes = 0
        self.verdict: str | None = None

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any
    ) -> None:
        teacher = outputs["teacher"]
        each, mean = (torch.special.entr(p).sum(dim=-1).mean() for p in (teacher, teacher.mean(0)))
        self.steps.append(torch.stack([each, mean - each]))
        self.prototypes = teacher.shape[1]

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        entropy, information = torch.stack(self.steps).mean(dim=0).tolist()
        self.steps.clear()
        pl_module.log_dict({"teacher/entropy": entropy, "teacher/information": information})
        if trainer.global_step <= self.grace_steps or information >= self.min_information:
            self.verdict = None
            return
        verdict = UNIFORM if entropy > 0.95 * log(self.prototypes) else ALIKE
        if verdict != self.verdict and trainer.is_global_zero:
            warnings.warn(verdict, CollapseWarning, stacklevel=1)
        self.verdict = verdict
