"""Spreading a stage over several devices, so that its recipe stays the same."""

import gc
import shutil
from itertools import product
from typing import Any

import torch

from datamodules.errors import UserError
from lesionlab import console
from lesionlab.execution import hardware, worker
from lesionlab.execution.machine import LocalMachine
from lesionlab.execution.options import Options
from lesionlab.execution.order import Order
from lesionlab.execution.team import Team
from lesionlab.planning.stage import Stage
from lesionlab.stages.work import Work


def run_stage(stage: Stage, work: Work, options: Options) -> dict[str, Any]:
    """Do the work on as many devices as suit it. Returns what its record should say of it."""
    if torch.cuda.is_initialized():  # what the last stage reserved is needed by this one's workers
        gc.collect()
        torch.cuda.empty_cache()
    nodes, devices = 1, 1
    if stage.steps and not stage.reads_features:
        nodes, devices = _share(stage, options.trainer["num_nodes"], _devices(options.trainer))
    if nodes * devices == 1:
        return LocalMachine(work, options).run()
    folder = work.output.parent / "workers"
    shutil.rmtree(folder, ignore_errors=True)
    Order(work, options, stage.modules, stage.code).write(folder)
    try:
        Team(str(folder), nodes, devices, max(1, torch.get_num_threads() // devices)).lead(options)
    finally:
        console.console().show_cursor()  # a worker that is stopped leaves it hidden
    return worker.outcome(folder) | {"devices": nodes * devices}


def even_share(counts: list[int], nodes: int, devices: int) -> tuple[int, int]:
    """The most nodes, and devices on each, that share a batch evenly with two images or more each.

    `counts` are the batch's size and that of any fixed part of it.
    """
    fitting = [
        (n, d)
        for n, d in product(range(1, nodes + 1), range(1, devices + 1))
        if not any(count % (n * d) for count in counts) and counts[0] >= 2 * n * d
    ]
    return max(fitting, key=lambda shape: shape[0] * shape[1], default=(1, 1))


def _share(stage: Stage, nodes: int, devices: int) -> tuple[int, int]:
    counts = [stage.settings["batch_size"]]
    if {"labelled", "answered"} <= stage.rows.keys():
        counts.append(max(1, round(stage.settings["target_share"] * counts[0])))
    shape = even_share(counts, nodes, devices)
    if shape != (nodes, devices):
        batch = ", of them answers: ".join(map(str, counts))
        console.say(
            f"  {stage.name} uses {shape[0] * shape[1]} of {nodes * devices} devices, as each "
            f"needs an equal share of a batch, and two images or more (images: {batch})."
        )
    return shape


def _devices(trainer: dict[str, Any]) -> int:
    """How many the job has on each node."""
    kind, asked = hardware.choose_device(trainer["accelerator"]).type, trainer["devices"]
    present = {"cuda": torch.cuda.device_count(), "cpu": 2, "mps": 1}[kind]
    if asked in ("auto", -1):
        return present
    indices = asked if isinstance(asked, list) else range(asked)
    if kind != "cpu" and max(indices, default=0) >= present:
        raise UserError(f"trainer.devices={asked} needs more GPUs than the {present} found here.")
    return max(1, len(indices))
