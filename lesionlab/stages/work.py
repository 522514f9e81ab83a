"""What a stage is given: its work, and a machine to do it on."""

import inspect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

import pandas as pd
import torch
from hydra.utils import get_object
from pytorch_lightning import Callback, LightningDataModule, LightningModule

from datamodules.images import Preparation

T = TypeVar("T")


@dataclass(frozen=True)
class Work:
    """One stage, resolved to plain values and folders. See `planning.stage.Stage`."""

    name: str
    key: str
    settings: dict[str, Any]
    arguments: list[str]  # the settings that only the `_target_` reads
    on_features: bool
    rows: dict[str, pd.DataFrame]
    unkeyed: dict[str, Any]
    unkeyed_rows: dict[str, pd.DataFrame]
    preparation: Preparation
    inputs: list[Path]  # the folders of the parent and of the other models
    output: Path
    image_cache: Path
    feature_cache: Path
    weight_cache: Path

    @property
    def parent(self) -> Path:
        return self.inputs[0]

    def build(self, **offered: object) -> Any:
        """Call the stage's `_target_`, with those of `offered` and the settings that it names."""
        target = get_object(self.settings["_target_"])
        named = inspect.signature(target).parameters
        given = self.settings | offered
        wanted = [key for key in given if key in named or key in self.arguments]
        return target(**{key: built(given[key]) for key in wanted})


class Machine(Protocol):
    device: torch.device
    precision: torch.dtype  # of backbones in training

    def track(self, items: Iterable[T], total: int, doing: str) -> Iterable[T]:
        """Show the progress of a long loop."""

    def fit(
        self, module: LightningModule, data: LightningDataModule, callbacks: Sequence[Callback] = ()
    ) -> bool:
        """Train, or resume, for the stage's epochs. Says whether this process saves the result."""


def built(settings: Any, **offered: object) -> Any:
    """The object that settings with a `_target_` describe; anything else is left as it is."""
    if not (isinstance(settings, dict) and "_target_" in settings):
        return settings
    arguments = {key: built(x) for key, x in settings.items() if key != "_target_"}
    return get_object(settings["_target_"])(**offered, **arguments)
