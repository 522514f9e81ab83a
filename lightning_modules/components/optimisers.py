"""Optimisers, and schedules that are functions of the step, so they have no state to resume."""

from collections.abc import Iterable
from math import ceil, cos, pi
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
    # Lightning neither clips nor unscales fp16 gradients for a fused optimiser.
    fused = not trainer.gradient_clip_val and trainer.precision != "16-mixed"
    if name == "adamw":
        return torch.optim.AdamW(parameter_groups, betas=(momentum, 0.999), fused=fused)
    nesterov = name == "nesterov"
    sgd = torch.optim.SGD(parameter_groups, momentum=momentum, nesterov=nesterov, fused=fused)
    # Fused SGD fails if only some parameters have momentum yet, as when DINO thaws a part.
    for group in sgd.param_groups:
        sgd.state.update({p: {"momentum_buffer": torch.zeros_like(p)} for p in group["params"]})
    return sgd


def steps_per_epoch(trainer: Trainer) -> int:
    return ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)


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
