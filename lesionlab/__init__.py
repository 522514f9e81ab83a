"""Train skin-lesion classifiers from few labels and adapt them to a new clinic."""

from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lesionlab.bundle.predictor import Predictor


def load(folder: str | PathLike[str], *, fast: bool = False) -> "Predictor":
    """The model that `lesionlab export` wrote. `fast` scores in bf16 where the hardware has it."""
    from lesionlab.bundle.predictor import Predictor

    return Predictor(folder, fast=fast)
