"""What a finished job leaves in `RUNS_DIR/results/<experiment>-<key>/result.json`."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from datamodules.errors import UserError
from lesionlab.model_files import damaged

FORMAT = 1
RESULT = "result.json"
ONE_CLASS = "The labels so far are all of ONE CLASS, so this model tells nothing apart."
TEST_SPLITS = ("test", "cv")  # the other splits are for choosing settings
PREDICTION_TEXT = ("image_id", "group", "domain", "split", "site", "sex")
PREDICTION_NUMBERS = ("label", "logit", "age")


@dataclass(frozen=True)
class Evaluation:
    """One stage's predictions for one part of one domain."""

    stage: str  # finetune, probe, classifier, dann, aada, or a user's own
    round: int | None  # of the active loop, where 0 is the model before the first query
    labels: int  # labelled source images that the model was trained on
    target_labels: int  # target lesions asked about, or labelled in the user's table, so far
    domain: str
    split: str  # "test", or "cv" for out-of-fold scores; "val" and "pool" are for choosing settings
    left_out: int  # images not scored because the model or an ancestor had trained on them
    # Evaluations with the same recipe, label fraction, round, domain and split differ only in
    # their seeds. It covers the data, settings and code of the stage and all its ancestors.
    recipe: str
    model: str  # the stage's folder, relative to RUNS_DIR
    predictions: str  # its CSV file, relative to RUNS_DIR


@dataclass(frozen=True)
class Result:
    """One job: what was asked for, and every evaluation, in the order of its stages."""

    experiment: str
    data: str
    synthetic: bool
    budget: str
    backbone: str
    protocol: str  # "inductive" or "transductive"
    crop: str
    source: str | None
    target: str | None  # None unless the job adapts to one
    pretext: str | None
    probe: str | None
    sampler: str | None
    augment: bool
    label_fraction: float
    seed: int
    pretext_seed: int
    split_seed: int
    overrides: list[str]  # as typed on the command line
    config: dict[str, Any]  # resolved
    coverage: dict[str, list[int]]  # for each domain: images found, images listed
    notes: list[str]
    evaluations: list[Evaluation]
    model: str = ""  # the last stage's folder, relative to RUNS_DIR

    @property
    def leans_on_validation(self) -> bool:
        """Whether it had a share of the labels, but the whole validation set chose its epoch."""
        return self.label_fraction < 1 and any("kept epoch" in note for note in self.notes)

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=1)


def read_result(folder: Path) -> Result:
    try:
        fields = json.loads((folder / RESULT).read_bytes())
        if fields.pop("format") > FORMAT:
            raise UserError(f"{folder} was written by a newer lesionlab. Upgrade to read it.")
        evaluations = [Evaluation(**evaluation) for evaluation in fields.pop("evaluations")]
        return Result(**fields, evaluations=evaluations)
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged(folder / RESULT) from error


def result_folders(runs_dir: Path) -> list[Path]:
    """The folder of every finished job, in the order in which they were last run or repeated."""
    folders = (file.parent for file in runs_dir.glob(f"results/[!.]*/{RESULT}"))
    return sorted(folders, key=lambda folder: folder.stat().st_mtime_ns)


def read_predictions(path: Path) -> pd.DataFrame:
    """A row for each scored image. Names stay as typed, so `007` and `NA` survive."""
    return pd.read_csv(
        path,
        dtype=dict.fromkeys(PREDICTION_TEXT, str) | dict.fromkeys(PREDICTION_NUMBERS, float),
        keep_default_na=False,
        na_values={column: [""] for column in PREDICTION_NUMBERS},
    )
