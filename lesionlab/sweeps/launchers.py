"""Handing a sweep's unfinished jobs to Hydra's joblib, submitit or any other launcher."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig

from datamodules.errors import UserError
from lesionlab.config.settings import Settings
from lesionlab.console import say
from lesionlab.execution.tether import tethered
from lesionlab.failures import KEPT, killed
from lesionlab.sweeps.gpus import free_gpus, gpus_needed, visible_gpus
from lesionlab.sweeps.grid import Grid, Point
from lesionlab.sweeps.jobs import Ticket

Launch = Callable[[Callable[[DictConfig], None]], object]


def launch(grid: Grid, master: DictConfig, jobs: list[tuple[Point, Settings]]) -> list[str]:
    """Run the jobs to their end. Returns why each failed, or ""."""
    folder = Path(master.hydra.sweep.dir).expanduser().absolute()
    master.hydra.sweep.dir = str(folder)
    tickets = [Ticket(folder / str(number)) for number in range(len(jobs))]
    for ticket, (point, settings) in zip(tickets, jobs, strict=True):
        ticket.write(point.label, settings)
    say(f"Launching {len(jobs)} jobs. Their logs are in {folder}", "bold")

    def through_hydra(task: Callable[[DictConfig], None]) -> object:
        context = HydraContext(grid.loader, Callbacks(master))
        launcher = Plugins.instance().instantiate_launcher(context, task, master)
        return launcher.launch([point.overrides for point, _ in jobs], initial_job_idx=0)

    kind = master.hydra.launcher._target_
    if kind.endswith("JoblibLauncher"):
        _fit_to_machine(master.hydra.launcher, [settings for _, settings in jobs])
        _with_joblib(through_hydra, tickets)
    elif "submitit" in kind:
        _with_submitit(through_hydra, tickets)
    else:
        through_hydra(partial(_in_this_process, folder))
    lost = f"Its process ended without a word. Look in {folder}. {KEPT}"
    return [lost if (failure := x.failure()) is None else failure for x in tickets]


def _ticket(folder: Path) -> Ticket:
    return Ticket(folder / str(HydraConfig.get().job.num))


def _in_this_process(folder: Path, _: DictConfig) -> None:
    _ticket(folder).run()


def _announce(ticket: Ticket, log: Path) -> None:
    if ticket.failure() == "":
        say(f"Finished {ticket.read()[0]}")
    else:
        say(f"Failed   {ticket.read()[0]} ({log})", "red")


def _fit_to_machine(launcher: DictConfig, jobs: list[Settings]) -> None:
    """No more workers than can be busy, as joblib divides the CPU's threads among them."""
    from joblib import effective_n_jobs

    present = len(visible_gpus())
    least = min(gpus_needed(settings["trainer"], present) for settings in jobs)
    room = present // least if least else len(jobs)
    launcher.n_jobs = min(effective_n_jobs(launcher.n_jobs), len(jobs), room)
    launcher.batch_size = "1"


def _with_joblib(through_hydra: Launch, tickets: list[Ticket]) -> None:
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    task = partial(_in_a_process, tickets[0].stem.parent, visible_gpus(), os.getpid())
    # If one of joblib's own workers is killed, it ends all the others.
    for _ in tickets:
        with suppress(TerminatedWorkerError):
            through_hydra(task)
            return


def _in_a_process(folder: Path, gpus: list[str], sweep: int, _: DictConfig) -> None:
    """A new process can be given any GPU, frees all of its memory, and dies alone."""
    ticket = _ticket(folder)
    if ticket.failure() is not None:
        return
    label, settings = ticket.read()
    needed = gpus_needed(settings["trainer"], len(gpus))
    with (
        free_gpus(settings.path("runs_dir") / "locks", gpus, needed) as mine,
        ticket.log.open("ab") as log,
    ):
        _end_with(sweep)
        say(f"Started  {label}" + (f" on GPU {','.join(mine)}" if mine else ""))
        seen = {"CUDA_VISIBLE_DEVICES": ",".join(mine)} if mine else {}
        with tethered("lesionlab.sweeps.jobs", ticket.stem, environment=seen, log=log) as job:
            while job.poll() is None:
                _end_with(sweep)
                time.sleep(0.1)
    if ticket.failure() is None:
        ticket.close(killed("Its process", job.returncode))
    _announce(ticket, ticket.log)


def _end_with(sweep: int) -> None:
    """joblib's workers would outlive a sweep that is killed."""
    if sweep not in (os.getpid(), os.getppid()):
        os._exit(1)


def _with_submitit(through_hydra: Launch, tickets: list[Ticket]) -> None:
    """Hydra's launcher keeps the submitted jobs to itself, and gives up at the first that dies.

    So they are taken as they are submitted, to wait for all of them and to cancel them on Ctrl-C.
    """
    from submitit import AutoExecutor
    from submitit.core.utils import FailedJobError

    submit = AutoExecutor.map_array

    def submit_and_wait(*arguments: Any) -> list[Any]:
        try:
            waiting = dict(zip(tickets, submit(*arguments), strict=True))
        except FailedJobError as error:
            raise UserError(f"Slurm refused the jobs: {error}") from error
        say(f"Submitted as {next(iter(waiting.values())).job_id.partition('_')[0]}.")
        try:
            while waiting:
                time.sleep(1)
                for ticket in [ticket for ticket, job in waiting.items() if job.done()]:
                    _announce(ticket, waiting.pop(ticket).task(0).paths.stdout)
        finally:
            for job in waiting.values():
                job.cancel(check=False)
        return []

    with patch.object(AutoExecutor, "map_array", submit_and_wait):
        through_hydra(partial(_in_this_process, tickets[0].stem.parent))
