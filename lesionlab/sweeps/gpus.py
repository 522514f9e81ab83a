"""Giving the jobs that run side by side on one machine a GPU each."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lesionlab.config import defaults


def visible_gpus() -> list[str]:
    """The GPUs of this process, by their names in CUDA_VISIBLE_DEVICES."""
    count, listed = defaults.cuda_devices(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return [x.strip() for x in listed.split(",")[:count]] if listed else [*map(str, range(count))]


def gpus_needed(trainer: dict[str, Any], present: int) -> int:
    """A job that lists its GPUs, or asks for all, has the machine to itself."""
    if trainer["accelerator"] == "cpu":
        return 0
    asked = trainer["devices"]
    return min(asked, present) if isinstance(asked, int) and asked > 0 else present


@contextmanager
def free_gpus(locks: Path, gpus: list[str], count: int) -> Iterator[list[str]]:
    """Wait until `count` of the GPUs are free, and hold them. A killed job frees its own."""
    locks.mkdir(parents=True, exist_ok=True)
    while True:
        with ExitStack() as held:
            mine: list[str] = []
            for gpu in gpus:
                if len(mine) < count:
                    with suppress(Timeout):
                        name = f"gpu-{socket.gethostname()}-{gpu.replace('/', '-')}"
                        held.enter_context(FileLock(locks / name, timeout=0))
                        mine.append(gpu)
            if len(mine) == count:
                yield mine
                return
        time.sleep(0.5)  # with none held, or two jobs could each keep half of what both need
