"""What training shows and logs as it goes."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities import rank_zero_only

from lesionlab.console import Progress

SHOWN = {
    "train/loss": "loss",
    "val/roc_auc": "val ROC AUC",
    "probe/roc_auc": "probe ROC AUC",
    "probe/gain": "change",
    "train/images_per_s": "images/s",
}


class TrainingProgress(Callback):
    def __init__(self, name: str) -> None:
        self.name = name
        self.progress: Progress | None = None

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.is_global_zero:
            return
        if self.progress is None:
            steps = int(trainer.estimated_stepping_batches)
            self.progress = Progress(self.name, steps, trainer.global_step)
        known = trainer.callback_metrics
        figures = [
            f"{label} {float(known[key]):.3f}" for key, label in SHOWN.items() if key in known
        ]
        epoch = f"epoch {trainer.current_epoch + 1}/{trainer.max_epochs}"
        self.progress.detail = ", ".join(["", epoch, *figures])

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if self.progress:
            self.progress.update(trainer.global_step)

    def close(self) -> None:
        if self.progress:
            self.progress.__exit__()


class LinesLogger(Logger):
    """Appends each set of metrics to a file, so that a resumed stage goes on with its curves."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path

    @property
    def name(self) -> str:
        return "lines"

    @property
    def version(self) -> int:
        return 0

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        with self.path.open("a", encoding="utf-8") as stream:
            stream.write("\n" + json.dumps({"step": step, **metrics}))

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        """The stage's record has them."""

    def write_csv(self, path: Path) -> None:
        """A row for each step. Where a resume repeated steps, the last attempt counts."""
        records = []
        for line in self.path.read_bytes().splitlines() if self.path.exists() else []:
            with suppress(ValueError):  # a crash has torn it
                records.append(json.loads(line))
        if records:
            pd.DataFrame(records).groupby("step").last().to_csv(path)
