"""Shows whether pretraining is making the features better or worse. It steers nothing."""

from math import ceil, isnan
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer

from datamodules.samples import Samples
from lightning_modules.components import probes
from lightning_modules.components.backbones import Backbone
from lightning_modules.components.features import extract
from lightning_modules.components.metrics import metrics
from lightning_modules.components.optimisers import steps_per_epoch


class OnlineProbe(Callback):
    """Fits a logistic regression on `train`'s features and scores it on `val`.

    It does so for the starting weights and then `times` times, evenly spread, on the module's
    `backbone`. Both sets need both classes.
    """

    def __init__(self, train: Samples, val: Samples, *, times: int, c: float) -> None:
        self.train, self.val, self.times, self.c = train, val, times, c
        self.scores: list[float] = []

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Module hooks come later, so this sees the starting weights untouched.
        if not self.scores:
            self._probe(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        epochs = ceil(trainer.estimated_stepping_batches / steps_per_epoch(trainer))
        done, frozen = trainer.current_epoch + 1, getattr(pl_module, "head_only", False)
        if not frozen and (epochs - done) % ceil(epochs / self.times) == 0:
            self._probe(trainer, pl_module)

    @property
    def verdict(self) -> str | None:
        if len(self.scores) < 2 or isnan(self.scores[0]):
            return None
        first, last = self.scores[0], self.scores[-1]
        trend = "better than" if last > first else "WORSE than" if last < first else "the same as"
        return (
            f"the features came out {trend} they went in: probe ROC AUC {first:.3f} -> "
            f"{last:.3f} on {len(self.val)} validation images"
        )

    def _probe(self, trainer: Trainer, module: LightningModule) -> None:
        backbone = module.get_submodule("backbone")
        assert isinstance(backbone, Backbone)
        half = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}
        precision = half.get(trainer.precision, torch.float32)
        train, val = (torch.cat([*extract(backbone, x, precision)]) for x in (self.train, self.val))
        head = probes.sigmoid(train, torch.tensor(self.train.labels), c=self.c)
        logits = head(val).detach().numpy()
        self.scores.append(metrics(logits, torch.tensor(self.val.labels).numpy())["roc_auc"])
        logged = {"probe/roc_auc": self.scores[-1], "probe/gain": self.scores[-1] - self.scores[0]}
        trainer.callback_metrics.update({name: torch.tensor(x) for name, x in logged.items()})
        for logger in trainer.loggers:
            logger.log_metrics(logged, step=trainer.global_step)

    def state_dict(self) -> dict[str, Any]:
        return {"scores": self.scores}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.scores = state_dict["scores"]
