"""Early stopping."""

from math import inf, isnan
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor


class KeepBest(Callback):
    """Stops after `patience` epochs with no better validation score, and restores the best one.

    Where `monitor` is undefined, as with one class in validation, the loss decides. With no
    validation the last epoch stays. The best weights travel inside the checkpoint, so a resumed
    run cannot pair one attempt's weights with another's score.
    """

    def __init__(self, monitor: str, patience: int) -> None:
        self.monitor, self.patience = monitor, patience
        self.best, self.epoch = [-inf, -inf], -1
        self.weights: dict[str, Tensor] = {}

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        score, loss = (float(trainer.callback_metrics[f"val/{x}"]) for x in (self.monitor, "loss"))
        ranking = [-loss if self.monitor == "loss" or isnan(score) else score, -loss]
        if ranking > self.best:
            self.best, self.epoch = ranking, trainer.current_epoch
            state = pl_module.state_dict()
            self.weights = {name: x.to("cpu", copy=True) for name, x in state.items()}
        elif trainer.current_epoch - self.epoch >= self.patience:
            trainer.should_stop = True

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.weights:
            pl_module.load_state_dict(self.weights)

    @property
    def verdict(self) -> str | None:
        return f"kept epoch {self.epoch + 1}, the best on validation" if self.weights else None

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "epoch": self.epoch, "weights": self.weights}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best, self.epoch = state_dict["best"], state_dict["epoch"]
        self.weights = state_dict["weights"]
