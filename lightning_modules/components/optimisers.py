"""Optimisers, and schedules that are functions of the step, so they have no state to resume."""

from collections.abc import Iterable
from math import cos, pi
from typing import Any, Literal

import torch
from pytorch_lightning import Trainer
from torch import nn

Optimizer = Literal["sgd", "nesterov", "adamw"]
Group = dict[str, Any]


def groups(parameters: Iterable[nn.Parameter], lr: float, weight_decay: float) -> list[Group]:
    """Parameter groups of whatever is trainable. Biases and norms do not decay."""
    trainable = [parameter for parameter in parameters if parameter.requires_grad]
    split = [
        {"params": [p for p in trainable if p.ndim > 1], "weight_decay": weight_decay},
        {"params": [p for p in trainable if p.ndim <= 1], "weight_decay": 0.0},
    ]
    return [group | {"lr": lr, "peak_lr": lr} for group in split if group["params"]]


def optimiser(
    name: Optimizer, parameter_groups: list[Group], momentum: float, trainer: Trainer
) -> torch.optim.Optimizer:
    fused = not trainer.gradient_clip_val  # Lightning cannot clip for a fused optimiser
    if name == "adamw":
        return torch.optim.AdamW(parameter_groups, betas=(momentum, 0.999), fused=fused)
    nesterov = name == "nesterov"
    return torch.optim.SGD(parameter_groups, momentum=momentum, nesterov=nesterov, fused=fused)


def progress(trainer: Trainer) -> float:
    """The share of training done: 0 at the first step and 1 at the last."""
    return trainer.global_step / max(trainer.estimated_stepping_batches - 1, 1)


def scale_lr(trainer: Trainer, factor: float) -> None:
    for group in trainer.optimizers[0].param_groups:
        group["lr"] = group["peak_lr"] * factor


def cosine(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + cos(pi * share)) / 2


def warm_cosine(step: int, steps: int, warmup: int, floor: float = 0.0) -> float:
    """Up to 1 over `warmup` steps, which take at most half of the run, then down to `floor`."""
    warmup = min(warmup, steps // 2)
    if step < warmup:
        return (step + 1) / warmup
    return cosine(1.0, floor, (step - warmup) / (steps - warmup))
