"""Sort the finished jobs' evaluations into series: the runs that may be averaged."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from datamodules.errors import UserError
from lesionlab.results.records import Evaluation, Result, read_result, result_folders

EARLY_STOPPING = "With a share of the labels, early stopping still used the whole validation set."


class Study(NamedTuple):
    """What results must have in common to share a table or a figure."""

    data: str
    synthetic: bool
    protocol: str
    budget: str
    crop: str
    source: str

    @property
    def marks(self) -> list[str]:
        synthetic = ["SYNTHETIC DATA"] if self.synthetic else []
        return synthetic + (["TRANSDUCTIVE"] if self.protocol == "transductive" else [])

    @property
    def title(self) -> str:
        source = f", source {self.source}" if self.source not in ("", self.data) else ""
        return f"{self.data}{source}, {self.budget} budget, {self.crop} crop"


class Cell(NamedTuple):
    """Methods are compared within a cell: one part of one domain, with one share of the labels."""

    study: Study
    domain: str
    split: str
    label_fraction: float


class Seeds(NamedTuple):
    seed: int
    split_seed: int
    pretext_seed: int


@dataclass(eq=False)
class Job:
    name: str
    result: Result
    config: dict[str, str]  # flat, as in {"finetune.lr": "0.001"}

    @property
    def typed(self) -> list[str]:
        """The keys that the command line set."""
        return [override.partition("=")[0].lstrip("+~") for override in self.result.overrides]


@dataclass(eq=False)
class Run:
    """One predictions file. Jobs that reused it, even under other seeds, do not count again."""

    evaluation: Evaluation
    result: Result
    seeds: list[Seeds] = field(default_factory=list)


@dataclass(eq=False)
class Series:
    """The runs of one experiment that differ only in their seeds."""

    cell: Cell
    runs: list[Run] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    method: str = ""  # the name that readers see

    @property
    def result(self) -> Result:
        return self.runs[0].result

    @property
    def evaluation(self) -> Evaluation:
        return self.runs[0].evaluation

    @property
    def files(self) -> frozenset[str]:
        return frozenset(run.evaluation.predictions for run in self.runs)

    @property
    def target_labels(self) -> int:
        return round(sum(run.evaluation.target_labels for run in self.runs) / len(self.runs))


def read_jobs(runs_dir: Path) -> tuple[list[Job], list[str]]:
    """The jobs that can be read, oldest first, and a sentence about each of the others."""
    jobs, problems = [], []
    for folder in result_folders(runs_dir):
        try:
            result = read_result(folder)
            for evaluation in result.evaluations:
                _cell(result, evaluation)
            jobs.append(Job(folder.name, result, _flat(result.config)))
        except (OSError, ValueError, TypeError, KeyError, AttributeError, UserError) as error:
            problems.append(f"results/{folder.name} cannot be read and is left out: {error}")
    if not jobs:
        raise UserError(
            " ".join(problems[:3])
            or f"{runs_dir} has no finished job. Give the folder that was runs_dir= in training, "
            "which holds results/, or run an experiment first."
        )
    return jobs, problems


def series_of(jobs: Iterable[Job]) -> list[Series]:
    series: dict[tuple[object, ...], Series] = {}
    seen: dict[tuple[object, ...], tuple[Series, Run]] = {}
    for job in jobs:
        result = job.result
        for evaluation in result.evaluations:
            cell = _cell(result, evaluation)
            place = (cell, result.experiment, evaluation.stage, evaluation.round)
            # The model before the first query starts the curve of every sampler.
            curve = None if evaluation.round is None else evaluation.recipe
            identity = (*place, evaluation.predictions, curve)
            if identity not in seen:
                owner = series.setdefault((*place, evaluation.recipe), Series(cell))
                owner.runs.append(Run(evaluation, result))
                seen[identity] = owner, owner.runs[-1]
            owner, run = seen[identity]
            owner.jobs.append(job)
            run.seeds.append(Seeds(result.seed, result.split_seed, result.pretext_seed))
    for one in series.values():
        one.runs.sort(key=lambda run: min(run.seeds))
    return sorted(series.values(), key=_reading_order)


def by_cell(series: Iterable[Series]) -> dict[Cell, list[Series]]:
    cells = defaultdict(list)
    for one in series:
        cells[one.cell].append(one)
    return dict(sorted(cells.items()))


def _reading_order(series: Series) -> tuple[Any, ...]:
    """Earlier stages first. A model that experiments share goes first under the shortest one."""
    result, evaluation = series.result, series.evaluation
    stages = list(dict.fromkeys(other.stage for other in result.evaluations))
    return (
        evaluation.round is not None,
        evaluation.stage == "probe",
        stages.index(evaluation.stage),
        len(stages),
        result.augment,
        (result.pretext or "none") != "none",
        result.experiment,
        str(result.probe),
        str(result.sampler),
        evaluation.recipe,
        evaluation.round or 0,
    )


def _cell(result: Result, evaluation: Evaluation) -> Cell:
    study = Study(
        result.data,
        result.synthetic,
        result.protocol,
        result.budget,
        result.crop,
        result.source or "",
    )
    return Cell(study, evaluation.domain, evaluation.split, float(result.label_fraction))


def _flat(config: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in config.items():
        name = f"{prefix}{key}"
        flat |= _flat(value, f"{name}.") if isinstance(value, dict) else {name: str(value)}
    return flat
