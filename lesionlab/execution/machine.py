"""Runs one stage's work in this process, with Lightning's Trainer set up for it."""

import logging
import os
import pickle
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any, TypeVar

import torch
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning_fabric.utilities.warnings import PossibleUserWarning
from pytorch_lightning import Callback, LightningDataModule, LightningModule, Trainer
from pytorch_lightning.loggers import Logger
from pytorch_lightning.strategies import DDPStrategy

from callbacks.collapse_alarm import CollapseWarning
from callbacks.resumable import AtomicCheckpointIO, Resumable
from callbacks.throughput import Throughput
from lesionlab import console
from lesionlab.execution import hardware
from lesionlab.execution.options import Options
from lesionlab.execution.reporting import LinesLogger, TrainingProgress
from lesionlab.planning.stage import runner
from lesionlab.stages.inputs import images
from lesionlab.stages.work import Work, built
from lesionlab.store import CHECKPOINT
from lightning_modules.components.backbones import Backbone, synchronise_batchnorm

T = TypeVar("T")


class LocalMachine:
    """One device, which is one rank of several when `torchrun` started this process."""

    def __init__(self, work: Work, options: Options, *, distributed: bool = False) -> None:
        hardware.tune_process()
        self.work, self.options, self.distributed = work, options, distributed
        self.leads = not distributed or os.environ["RANK"] == "0"
        devices = options.trainer["devices"]
        local_rank = int(os.environ["LOCAL_RANK"]) if distributed else 0
        index = devices[local_rank] if isinstance(devices, list) else local_rank
        self.device = hardware.choose_device(options.trainer["accelerator"], index)
        self.precision_name = hardware.choose_precision(
            self.device, options.trainer["precision"], options.config["image_size"]
        )
        self.precision = hardware.PRECISIONS[self.precision_name]
        self.notes: list[str] = []

    def run(self) -> dict[str, Any]:
        """Do the work. Returns what the stage's record should say of it."""
        import_module(runner(self.work.settings["kind"])).run(self.work, self)
        return {"device": self.device.type, "precision": self.precision_name, "notes": self.notes}

    def track(self, items: Iterable[T], total: int, doing: str) -> Iterable[T]:
        return console.track(items, total, doing) if self.leads else items

    def fit(
        self, module: LightningModule, data: LightningDataModule, callbacks: Sequence[Callback] = ()
    ) -> bool:
        work, workshop = self.work, self.work.output.parent
        if self.distributed and self.device.type == "cuda":
            synchronise_batchnorm(module)
        if mode := self.options.config["compile"]:
            for backbone in (x for x in module.modules() if isinstance(x, Backbone)):
                backbone.compile(mode=mode, dynamic=False)  # a graph for each size of view
        judges = [*callbacks, *self._watchers()]
        progress, lines = TrainingProgress(work.name), LinesLogger(workshop / "metrics.jsonl")
        checkpoint = workshop / CHECKPOINT
        resumable = Resumable(checkpoint, self.options.checkpoint_seconds)
        with ExitStack() as stack:
            stack.enter_context(_quiet())
            stack.callback(progress.close)
            loggers: list[Logger] = [lines]
            if self.leads and (tracker := self.options.tracker()):
                config = {**self.options.config, "stage": work.settings}
                loggers.append(stack.enter_context(tracker.training(work.name, work.key, config)))
            trainer = self._trainer([*judges, Throughput(), progress, resumable], loggers)
            resumed = checkpoint if self._can_resume() else None
            try:
                trainer.fit(module, datamodule=data, ckpt_path=resumed, weights_only=True)
            except SystemExit as error:  # how Lightning ends on Ctrl-C or SIGTERM
                raise KeyboardInterrupt from error
        self.notes += filter(None, (getattr(judge, "verdict", None) for judge in judges))
        if self.leads:
            lines.write_csv(work.output / "metrics.csv")
        return self.leads

    def _trainer(self, callbacks: list[Callback], loggers: list[Logger]) -> Trainer:
        settings = self.work.settings
        usual: dict[str, Any] = {
            "log_every_n_steps": min(10, settings["epoch_steps"]),
            "num_sanity_val_steps": 0,
            "enable_model_summary": False,
            "limit_val_batches": None if "validation" in self.work.rows else 0,
        }
        placed: dict[str, Any] = {"accelerator": self.device.type, "num_nodes": 1}
        placed["devices"] = [self.device.index] if self.device.type == "cuda" else 1
        if self.distributed:
            local, devices = int(os.environ["LOCAL_WORLD_SIZE"]), self.options.trainer["devices"]
            listed = isinstance(devices, list) and self.device.type == "cuda"
            placed |= {
                "devices": devices[:local] if listed else local,
                "num_nodes": int(os.environ["WORLD_SIZE"]) // local,
                # DINO's backbone rests while its head trains.
                "strategy": DDPStrategy(find_unused_parameters=bool(settings.get("head_epochs"))),
            }
        # Named, or Lightning would take a Slurm job's tasks for its own ranks.
        cluster = TorchElasticEnvironment() if self.distributed else LightningEnvironment()
        placed["precision"] = "32-true" if self.work.on_features else self.precision_name
        return Trainer(
            **usual | self.options.trainer | placed,
            max_epochs=settings["epochs"],
            callbacks=callbacks,
            logger=loggers,
            plugins=[AtomicCheckpointIO(), cluster],
            enable_progress_bar=False,
            default_root_dir=self.work.output.parent,
        )

    def _watchers(self) -> Iterator[Callback]:
        for watcher in self.work.unkeyed["watchers"].values():
            arguments = {key: x for key, x in watcher.items() if key != "images"}
            if "images" not in watcher:
                yield built(arguments)
            elif rows := self.work.unkeyed_rows:
                yield built(arguments, **{k: images(self.work, self, x) for k, x in rows.items()})

    def _can_resume(self) -> bool:
        checkpoint = self.work.output.parent / CHECKPOINT
        if not checkpoint.exists():
            return False
        try:
            with zipfile.ZipFile(checkpoint) as archive:
                if archive.testzip() is None:  # torch writes checksums, but never reads them
                    torch.load(checkpoint, map_location="cpu", weights_only=True, mmap=True)
                    return True
        except (zipfile.BadZipFile, RuntimeError, OSError, EOFError, pickle.UnpicklingError):
            pass
        console.say(f"  {checkpoint} is damaged, so {self.work.name} starts over.", "yellow")
        return False


@contextmanager
def _quiet() -> Iterator[None]:
    """Lightning's banners and advice are about choices that were made on purpose here."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", module="pytorch_lightning")
        warnings.filterwarnings("ignore", "torch.distributed.nn.functional")  # Lightning's use
        warnings.simplefilter("always", CollapseWarning)
        warnings.showwarning = lambda message, *_: console.say(f"  {message}", "yellow")
        yield
