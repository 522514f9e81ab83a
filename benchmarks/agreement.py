"""Checks that views, losses and gradients on the device are those of the CPU."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any, cast
from unittest.mock import patch

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from benchmarks import ours, photographs
from benchmarks.bench import Bench
from benchmarks.ledger import Row, at_most
from benchmarks.stopwatch import Measured, bare_loss
from datamodules.batches import Batch
from datamodules.lesions import LesionDataModule

BATCH = 8
CPU = torch.device("cpu")
TOLERANCES = {"views": 5e-3, "loss": 1e-3, "gradients": 2e-2}


def agreement(bench: Bench) -> Iterator[Row]:
    """The device against the CPU in fp32, as the norm of the difference over that of the CPU's."""
    table = photographs.table(photographs.small(bench), bench.scratch / "few", 32, 16)
    for case in bench.stages:
        job = ours.stage_job(bench, table, "resnet18", case, BATCH)
        errors = bench.apart(ours.watched, *job, {"_target_": f"{__name__}.Comparison"})
        yield {"case": case, **{name: at_most(x, TOLERANCES[name]) for name, x in errors.items()}}


class Comparison(Callback):
    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        if trainer.global_step < 2:  # heads that start at zero pass no gradient down
            return
        data, state = cast(Any, trainer).datamodule, deepcopy(pl_module.state_dict())
        found = []
        for device in (pl_module.device, CPU):
            pl_module.load_state_dict(state)
            moved = {name: x.to(device) for name, x in batch.items()}
            found.append([_views(data, device), *_step(pl_module.to(device), moved)])
        errors = [float((x - y).norm() / y.norm()) for x, y in zip(*found, strict=True)]
        raise Measured(dict(zip(TOLERANCES, errors, strict=True)))


def _views(data: LesionDataModule, device: torch.device) -> Tensor:
    assert data.views is not None
    images = data.train.take(np.arange(BATCH), device)
    views = data.views(images, torch.Generator().manual_seed(0))
    return torch.cat([view.flatten().cpu() for view in views.values()])


def _step(module: LightningModule, batch: Batch) -> tuple[Tensor, Tensor]:
    generator, rand = torch.Generator().manual_seed(0), torch.rand

    def same_draws(*shape: int, device: torch.device) -> Tensor:
        return rand(*shape, generator=generator).to(device)

    module.zero_grad()
    with patch.object(torch, "rand", same_draws):  # each device's own generator differs
        loss = bare_loss(module, batch)
    loss.backward()
    gradients = [p.grad.flatten().cpu() for p in module.parameters() if p.grad is not None]
    return loss.detach().cpu(), torch.cat(gradients)
