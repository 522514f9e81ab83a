"""The Lightning logger of a training run, apart so that only training imports Lightning."""

from collections.abc import Callable, Mapping
from typing import Any

from pytorch_lightning.loggers import Logger


class MetricsLogger(Logger):
    """Hands each step's metrics to `send`.

    Lightning's `WandbLogger` lets a W&B error stop the training, and uploads a module's
    constructor arguments, which can list images.
    """

    def __init__(self, send: Callable[[Mapping[str, float], int | None], None]) -> None:
        super().__init__()
        self._send = send

    @property
    def name(self) -> str:
        return "wandb"

    @property
    def version(self) -> str:
        return ""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self._send(metrics, step)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """The run already has its config."""
