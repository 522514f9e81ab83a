"""The peers' set-up: plain Lightning, fed image by image from files through a DataLoader."""

import multiprocessing
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm
import torch
from PIL import Image
from pytorch_lightning import LightningModule, Trainer
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, RandomSampler

from benchmarks.stopwatch import Measured, Pace, Stopwatch
from lesionlab.execution import hardware

Transform = Callable[[Image.Image], Sequence[Tensor]]


@dataclass(frozen=True)
class Task:
    """What our job did, for a peer to match. `stage` holds its resolved settings."""

    stage: dict[str, Any]
    backbone: str
    size: int
    batch: int
    files: list[Path]

    def network(self) -> Any:
        options: dict[str, Any] = {}
        if "vit" in self.backbone:
            options = {"img_size": self.size, "dynamic_img_size": True, "dynamic_img_pad": True}
        return timm.create_model(self.backbone, num_classes=0, **options)


class Peer(LightningModule):
    """Batches are (views, index, label), where `views` is what `transform` makes of an image."""

    transform: Transform
    clip: float | None = None
    layout = torch.contiguous_format

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.stage, self.backbone = task.stage, task.network()
        self.width: int = self.backbone.num_features

    def features(self, backbone: nn.Module, images: Tensor) -> Tensor:
        features: Tensor = backbone(images.contiguous(memory_format=self.layout))
        return features

    def configure_optimizers(self) -> torch.optim.Optimizer:
        name, trained = self.stage["optimizer"], [p for p in self.parameters() if p.requires_grad]
        if name == "adamw":
            return torch.optim.AdamW(trained, self.stage["lr"])
        momentum, decay = self.stage["momentum"], self.stage["weight_decay"]
        return torch.optim.SGD(
            trained, self.stage["lr"], momentum, weight_decay=decay, nesterov=name == "nesterov"
        )


class Photographs(Dataset[tuple[Sequence[Tensor], int, Tensor]]):
    def __init__(self, files: list[Path], transform: Transform) -> None:
        self.files, self.transform = files, transform
        self.made = multiprocessing.get_context("fork").Value("q", 0)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[Sequence[Tensor], int, Tensor]:
        with Image.open(self.files[index]) as image:
            views = self.transform(image.convert("RGB"))
        with self.made.get_lock():
            self.made.value += 1
        return views, index, torch.tensor(float(index % 3 == 0))


class _CountingStopwatch(Stopwatch):
    def __init__(self, pace: Pace, photographs: Photographs) -> None:
        super().__init__(pace)
        self.photographs = photographs
        self.made: list[int] = []  # images loaded by the end of each lap

    def lap_ended(self) -> None:
        self.made.append(self.photographs.made.value)


def images_per_second(
    method: type[Peer], task: Task, device: str, pace: Pace, *, tuned: bool, workers: int
) -> float:
    """A tuned peer has our precision and memory format."""
    module, precision = method(task), "32-true"
    if tuned:
        precision = hardware.choose_precision(torch.device(device), "auto", task.size)
        module.layout = torch.channels_last
        module.to(memory_format=module.layout)
    photographs = Photographs(task.files, module.transform)
    loader = DataLoader(
        photographs,
        task.batch,
        sampler=RandomSampler(photographs, num_samples=10**7),  # so no workers are restarted
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,
        pin_memory=device == "cuda",
    )
    stopwatch = _CountingStopwatch(pace, photographs)
    chosen: dict[str, Any] = {"precision": precision, "benchmark": tuned}
    trainer = Trainer(
        accelerator=device,
        devices=1,
        max_epochs=1,
        gradient_clip_val=module.clip,
        callbacks=[stopwatch],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **chosen,
    )
    with suppress(Measured):
        trainer.fit(module, loader)
    if not workers:
        return task.batch / stopwatch.timing.step
    # Batches that were queued during the warm-up would hide a slow loader, so the peer gets credit
    # only for as many images as were loaded in the timed laps. Workers deliver in bursts, which
    # calls for the mean.
    laps, loaded = stopwatch.timing.laps, stopwatch.made[-1] - stopwatch.made[0]
    images = min(task.batch * len(laps) * pace.steps, max(loaded, 1))
    return images / (sum(laps) * pace.steps)
