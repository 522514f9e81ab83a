"""Which stage an export takes, and which job's evaluations describe it. No score plays a part."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from datamodules.errors import UserError
from lesionlab.bundle.decision import DECISION
from lesionlab.model_files import MODEL, describe
from lesionlab.results.records import RESULT, Result, read_result, result_folders


@dataclass(frozen=True)
class Choice:
    stage: Path
    runs_dir: Path
    job: Result | None  # with this stage's evaluations only; None if no finished job scored it
    reason: str


def choose(source: Path) -> Choice:
    """`source` is a runs folder, a job's result folder or a stage's folder."""
    source = source.resolve()
    if (source / DECISION).is_file():
        raise UserError(f"{source} is exported already. Export again from its runs folder.")
    if (source / MODEL).is_file():
        choice = _of_stage(source)
    elif (source / RESULT).is_file():
        choice = _of_job(source, read_result(source), f"the last stage of {source.name}")
    else:
        choice = _of_runs(source)
    if describe(choice.stage)["head"] is None:
        raise UserError(
            f"{choice.stage.name} is a backbone with no head, so it cannot predict. Export a later "
            f"stage, or train a head on it with init={shlex.quote(str(choice.stage))}."
        )
    return choice


def _of_runs(runs_dir: Path) -> Choice:
    jobs = {folder: read_result(folder) for folder in result_folders(runs_dir)}
    if not jobs:
        raise UserError(
            f"{runs_dir} holds no finished job and no model. Give a runs folder, or a folder in "
            "its results/ or stages/."
        )
    newest = {_line_of_work(job): folder for folder, job in jobs.items()}
    if len(newest) > 1:
        listed = "".join(f"\n  {x}  ({shlex.join(jobs[x].overrides)})" for x in newest.values())
        raise UserError(
            f"{runs_dir} holds {len(newest)} lines of work. Export the newest job of one:{listed}"
        )
    (folder,) = newest.values()
    which = f"the newest of {len(jobs)} jobs" if len(jobs) > 1 else "the only job"
    typed = shlex.join(jobs[folder].overrides)
    return _of_job(folder, jobs[folder], f"the last stage of {folder.name}, {which} ({typed})")


def _line_of_work(job: Result) -> tuple[object, ...]:
    seeds = job.seed, job.pretext_seed, job.split_seed
    data = job.data, job.source, job.target, job.label_fraction, job.config["campaign"]
    method = job.experiment, job.backbone, job.pretext, job.probe, job.sampler, job.augment
    return method, data, seeds


def _of_job(folder: Path, job: Result, reason: str) -> Choice:
    runs_dir = folder.parent.parent
    return Choice(runs_dir / job.model, runs_dir, _only(job, job.model), reason)


def _of_stage(stage: Path) -> Choice:
    runs_dir, name = stage.parent.parent, f"{stage.parent.name}/{stage.name}"
    for folder in reversed(result_folders(runs_dir)):
        job = _only(read_result(folder), name)
        if job.evaluations:
            return Choice(stage, runs_dir, job, f"as scored by {folder.name}")
    return Choice(stage, runs_dir, None, "which no finished job has scored")


def _only(job: Result, model: str) -> Result:
    # A round with no new labels scores the model before it once more.
    own = {(x.domain, x.split): x for x in job.evaluations if x.model == model}
    return replace(job, evaluations=list(own.values()))
