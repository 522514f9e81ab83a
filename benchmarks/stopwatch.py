"""The one rule by which every contender's steps are timed."""

import time
from dataclasses import dataclass, field
from statistics import median
from typing import Any
from unittest.mock import patch

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from datamodules.batches import Batch


@dataclass(frozen=True)
class Pace:
    """After a lap to warm up, `laps` are timed, or fewer once they add up to `seconds`.

    A lap is `steps` steps. A GPU is waited for only between laps, so the host can still run ahead.
    """

    laps: int
    seconds: float
    steps: int


@dataclass
class Timing:
    """Seconds per step in each lap, and in the lap of bare steps that followed it."""

    laps: list[float] = field(default_factory=list)
    bare: list[float] = field(default_factory=list)

    @property
    def step(self) -> float:
        return median(self.laps)


class Measured(Exception):
    """Ends a job early. Its argument is what a callback has found."""


def now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


class Stopwatch(Callback):
    """Times from batch end to batch end, so batching, views and every hook are included.

    With `ceiling`, bare steps on the last batch alternate with the real ones. The two then share
    weights, memory and whatever else the machine is doing.
    """

    def __init__(self, pace: Pace, *, ceiling: bool = False) -> None:
        self.pace, self.ceiling = pace, ceiling
        self.timing, self.steps, self.started = Timing(), 0, 0.0

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, *_: Any
    ) -> None:
        self.steps += 1
        if self.steps % self.pace.steps:
            return
        if self.steps > self.pace.steps:
            self.timing.laps.append((now(pl_module.device) - self.started) / self.pace.steps)
            if self.ceiling:
                self.timing.bare.append(self._bare_lap(trainer, pl_module, batch))
        self.lap_ended()
        laps = self.timing.laps
        if len(laps) >= self.pace.laps or sum(laps) * self.pace.steps >= self.pace.seconds:
            raise Measured(self.timing)
        self.started = now(pl_module.device)

    def lap_ended(self) -> None:
        """Called after each lap, the warm-up too."""

    def _bare_lap(self, trainer: Trainer, module: LightningModule, batch: Batch) -> float:
        optimizer, started = trainer.optimizers[0], now(module.device)
        for _ in range(self.pace.steps):
            optimizer.zero_grad()
            with trainer.precision_plugin.forward_context():
                loss = bare_loss(module, batch)
            loss.backward()
            optimizer.step()
        return (now(module.device) - started) / self.pace.steps


def bare_loss(module: LightningModule, batch: Batch) -> Tensor:
    """The forward pass and the loss, with no hooks and no logging."""
    with patch.object(module, "log", lambda *_, **__: None):
        outputs: Any = module.training_step(batch, 0)
    loss: Tensor = outputs["loss"] if isinstance(outputs, dict) else outputs
    return loss
