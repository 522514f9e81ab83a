"""A whole sweep. A job that fails stops no other, and one that has finished is not launched."""

import shlex
import shutil
from dataclasses import dataclass, field
from functools import partial

from omegaconf import DictConfig

from datamodules.errors import UserError
from lesionlab.config.settings import Settings
from lesionlab.console import say
from lesionlab.job import Job
from lesionlab.results.writing import result_folder
from lesionlab.sweeps.dry_run import DryRun
from lesionlab.sweeps.grid import Grid, Point
from lesionlab.sweeps.jobs import failure_of, run_job
from lesionlab.sweeps.launchers import launch


@dataclass
class Sweep:
    grid: Grid
    master: DictConfig
    points: list[Point]
    failures: list[tuple[str, str]] = field(default_factory=list)  # label, message
    queued: list[tuple[Point, Settings]] = field(default_factory=list)
    dry_run: DryRun = field(default_factory=DryRun)
    repeated: int = 0

    def run(self) -> None:
        launcher = self.master.hydra.launcher._target_
        on_slurm = launcher.endswith("SlurmLauncher") and not self.master.dry_run
        if on_slurm and not shutil.which("sbatch"):
            raise UserError("There is no Slurm here. On one machine, use hydra/launcher=joblib.")
        for number, point in enumerate(self.points, 1):
            heading = f"[{number}/{len(self.points)}] {point.label}"
            take = partial(self._take, point, heading, here=launcher.endswith("BasicLauncher"))
            if failure := failure_of(take):
                self.failures.append((point.label, failure))
        if self.queued:
            ended = zip(self.queued, launch(self.grid, self.master, self.queued), strict=True)
            self.failures += [(point.label, failure) for (point, _), failure in ended if failure]
        self._conclude()

    def _take(self, point: Point, heading: str, *, here: bool) -> None:
        settings = point.settings
        if isinstance(settings, UserError):
            raise settings
        if not settings["campaign"]:  # which always has something to hand over
            job = Job(settings)
            done = not job.unplanned and {*map(job.store.status, job.stages.values())} == {"reused"}
            done = done and bool(job.plan.models) and result_folder(job.plan, job.store).exists()
            self.repeated += done
            if settings["dry_run"]:
                self.dry_run.add(point.label, job)
                return
            # Nodes that were started together cannot be sure to see the same.
            if done and not (here and settings["trainer"]["num_nodes"] > 1):
                return
        if here:
            say(heading, "bold cyan")
            run_job(settings)
        else:
            self.queued.append((point, settings))

    def _conclude(self) -> None:
        total, failed = len(self.points), len(self.failures)
        if self.master.dry_run:
            self.dry_run.show()
            say(f"{self.repeated} of {total} jobs have finished.", "bold")
        elif failed < total:
            earlier = f" ({self.repeated} of them earlier)" if self.repeated else ""
            say(f"{total - failed} of {total} jobs have finished{earlier}.", "bold")
            runs_dir = shlex.quote(str(self.master.runs_dir))
            say(f"To compare them: lesionlab report {runs_dir} --out report")
        if failed:
            causes: dict[str, list[str]] = {}
            for label, failure in self.failures:
                causes.setdefault(failure, []).append(f"  {label}\n")
            listed = "\n".join(f"{''.join(labels)}    {cause}" for cause, labels in causes.items())
            raise UserError(f"{failed} of {total} jobs failed:\n{listed}")
