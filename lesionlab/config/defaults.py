"""The defaults that depend on the machine or on another choice."""

import ctypes
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from omegaconf import OmegaConf

from datamodules.errors import UserError
from datamodules.images import WITH_MARGIN
from lesionlab.model_files import describe


@cache
def cuda_devices() -> int:
    """How many CUDA GPUs torch will see. Asking torch itself would take seconds."""
    torch = find_spec("torch")
    if not (torch and torch.origin and any(Path(torch.origin).parent.glob("lib/libtorch_cuda.*"))):
        return 0
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return 0 if failed else count.value


def default_budget(trainer: str) -> str:
    return "paper" if trainer == "gpu" or (trainer != "cpu" and cuda_devices()) else "quick"


def register_resolvers() -> None:
    OmegaConf.register_new_resolver("default_budget", default_budget, replace=True)
    OmegaConf.register_new_resolver("default_backbone", default_backbone, replace=True)
    OmegaConf.register_new_resolver("default_crop", default_crop, replace=True)
    OmegaConf.register_new_resolver("default_margin", default_margin, replace=True)


def default_backbone(budget: str | None, usual: str) -> str:
    return "tiny" if budget == "smoke" else usual


def default_crop(init: str | None, usual: str) -> str:
    """A stored model expects the crop that it was trained on."""
    return "auto" if init else usual


def default_margin(init: str | None, usual: float) -> float:
    """And that crop's margin, if it has one."""
    if init:
        with suppress(UserError):  # the job names what is wrong with the model
            stored = describe(Path(str(init)).expanduser())["preparation"]
            return float(stored["margin"]) if stored["crop"] in WITH_MARGIN else usual
    return usual
