"""The device and precision to use, and process-wide settings that make training faster."""

import ctypes
import platform
from functools import cache

import torch

from datamodules.errors import UserError

PRECISIONS = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16, "32-true": torch.float32}
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def choose_device(accelerator: str = "auto", index: int = 0) -> torch.device:
    if accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available():
        return torch.device("cuda", index)
    if accelerator in ("auto", "gpu", "mps") and torch.backends.mps.is_available():
        return torch.device("mps", 0)
    if accelerator not in ("auto", "cpu"):
        raise UserError(f"torch finds no {accelerator} device here. Use trainer=cpu.")
    return torch.device("cpu")


def choose_precision(device: torch.device, asked: str | int, image_size: int) -> str:
    """A key of `PRECISIONS`. `auto` is bf16 only where the hardware computes in it."""
    if asked != "auto":
        return str(asked) if asked in PRECISIONS else "32-true"
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        # Tiles of small images shrink to a pixel, where oneDNN's bf16 convolution leaves the
        # gradients of the kernel's unused taps uninitialised.
        native = (
            device.type == "cpu" and image_size >= 128 and torch.cpu._is_avx512_bf16_supported()
        )
    return "bf16-mixed" if native else "32-true"


@cache
def tune_process() -> None:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # fp32 is for scoring, which must not vary by GPU
    if platform.libc_ver()[0] == "glibc":
        # By default each large tensor goes back to the system, and is page-faulted in again at
        # the next step.
        libc = ctypes.CDLL("libc.so.6")
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
