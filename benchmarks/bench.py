"""What every section is given: the options, a scratch folder, and fresh processes to measure in."""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import ParamSpec, TypeVar

from benchmarks.stopwatch import Pace
from datamodules.loops import cores

P = ParamSpec("P")
T = TypeVar("T")

CORES = cores()
BACKBONES = {"resnet18": "resnet18", "resnet50": "resnet50", "vit_s": "vit_small_patch16_224"}
_PRELOADED = ["benchmarks.training", "lesionlab.execution.executor", "benchmarks.peer_dino"]


@dataclass(frozen=True)
class Bench:
    scratch: Path
    device: str
    pace: Pace
    backbones: list[str]
    stages: list[str]
    images: Path | None
    originals: Path | None
    overrides: list[str]
    smoke: bool

    def sized(self, full: T, smoke: T) -> T:
        return smoke if self.smoke else full

    def job(self, table: Path, backbone: str, runs: str, *own: str) -> list[str]:
        """The overrides of a job on random weights. Of two for one key, the later counts."""
        budget = self.sized("paper" if self.device == "cuda" else "quick", "smoke")
        given = [
            *("data=table", f"data.path='{table}'", "data.download=false", "data.few_labels=0"),
            *("data.crop=center", "source=source", "logger=csv", f"budget={budget}"),
            *("backbone=tiny", f"backbone.name={self.sized(BACKBONES[backbone], 'test_resnet')}"),
            *(f"runs_dir='{self.scratch / runs}'", f"trainer.accelerator={self.device}"),
            *own,
            *self.overrides,
        ]
        return list({override.partition("=")[0]: override for override in given}.values())

    def apart(self, work: Callable[P, T], *arguments: P.args, **named: P.kwargs) -> T:
        """`work` in a process of its own, since our allocator tuning must not reach a peer."""
        multiprocessing.set_forkserver_preload(_PRELOADED)
        # CUDA does not survive a fork.
        context = multiprocessing.get_context("spawn" if self.device == "cuda" else "forkserver")
        with ProcessPoolExecutor(1, context, _silence) as pool:
            return pool.submit(work, *arguments, **named).result()


def _silence() -> None:
    """Plans and banners would bury the figures. An error still comes back as an exception."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
