"""A user's own watcher, which notes what each rank holds, and fails where it is told to."""

import os
import signal
import time
from pathlib import Path

import torch
from pytorch_lightning import Callback

from datamodules.errors import UserError


class Witness(Callback):
    """Writes into the folder $WITNESS. A file there named `STAGE.ACT` makes it act, once."""

    def __init__(self):
        self.folder = Path(os.environ["WITNESS"])
        self.batches, self.seen = [], {}

    def on_train_start(self, trainer, module):
        self.stage = Path(trainer.default_root_dir).name
        (self.folder / f"{os.getpid()}.pid").touch()
        if trainer.is_global_zero:
            with (self.folder / "starts").open("a") as stream:
                stream.write(f"{self.stage} {trainer.global_step}\n")

    def on_train_epoch_start(self, trainer, module):
        if hasattr(module, "bank"):
            self.seen["bank before"] = module.bank.rows.clone()
        if trainer.current_epoch != 1 or trainer.global_rank != trainer.world_size - 1:
            return
        if self._told("refuse"):
            raise UserError("The witness refuses.")
        if self._told("die"):
            os.kill(os.getpid(), signal.SIGKILL)
        if self._told("hang"):
            hang(self.folder)

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        self.batches.append(len(batch["index"]))

    def on_save_checkpoint(self, trainer, module, checkpoint):
        if trainer.current_epoch == 1 and trainer.is_global_zero and self._told("hang_in_save"):
            checkpoint["late"] = _Hanging(self.folder)

    def on_validation_epoch_start(self, trainer, module):
        self.seen["validation"] = []

    def on_validation_batch_end(self, trainer, module, outputs, batch, index):
        scored = (batch["index"], batch["label"], module(batch["inputs"]))
        self.seen["validation"] += zip(*(x.tolist() for x in scored), strict=True)

    def on_train_end(self, trainer, module):
        self.seen |= {name: x for name, x in module.named_buffers() if "backbone" not in name}
        self.seen |= {"batches": self.batches, "metrics": dict(trainer.callback_metrics)}
        self.seen["parameters"] = torch.cat([x.flatten() for x in module.parameters()])
        torch.save(self.seen, self.folder / f"{self.stage}.{trainer.global_rank}.pt")

    def _told(self, act):
        try:
            (self.folder / f"{self.stage.rpartition('-')[0]}.{act}").unlink()
        except FileNotFoundError:
            return False
        return True


class _Hanging:
    """Stops the checkpoint's writer half way."""

    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        hang(self.folder)


def hang(folder):
    (folder / "hanging").touch()
    time.sleep(600)
