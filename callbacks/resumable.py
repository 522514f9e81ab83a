"""One checkpoint to resume from, which is always whole and always finite."""

import time
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO
from torch import Tensor

from datamodules.atomic import replacing


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer moves its file from the temporary folder, which is not atomic."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        with replacing(Path(path)) as draft, draft.open("wb") as stream:
            torch.save(checkpoint, stream)


class Resumable(Checkpoint):
    """Saves at the end of an epoch, if `every` seconds have passed since the last save.

    A loss or weight that is not finite stops the run first. That is checked once an epoch, to
    keep host syncs out of the step.
    """

    def __init__(self, path: Path, every: float) -> None:
        self.path, self.every = path, every
        self.saved_at = time.monotonic()
        self.losses: Tensor | float = 0.0

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any
    ) -> None:
        self.losses = self.losses + outputs["loss"].detach() * 0

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        floats = filter(torch.is_floating_point, pl_module.state_dict().values())
        sums = [x.sum(dtype=torch.float32) for x in floats]  # float16 would overflow
        finite = bool((torch.stack(sums) + self.losses).isfinite().all())
        if not trainer.strategy.reduce_boolean_decision(finite):
            epoch = trainer.current_epoch + 1
            raise FloatingPointError(f"The loss or weights stopped being finite in epoch {epoch}.")
        last = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        due = trainer.strategy.broadcast(time.monotonic() - self.saved_at >= self.every)
        if due and not last:
            trainer.save_checkpoint(self.path, weights_only=False)
            self.saved_at = time.monotonic()
