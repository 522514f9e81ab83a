"""What an exported model adds to a stored one: how a logit becomes a probability and a decision."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from datamodules.errors import UserError
from lesionlab.model_files import damaged, read_json, write_json
from lightning_modules.components.metrics import Floats

DECISION = "decision.json"
DISCLAIMER = "Research software, not a medical device."


@dataclass(frozen=True)
class Decision:
    slope: float
    intercept: float
    threshold: float  # on the raw logit, where large scores do not tie
    sensitivity: float | None  # as asked for; None if there was nothing to calibrate on
    synthetic: bool
    warnings: list[str]  # for whoever uses the model

    def probability(self, logits: Floats | float) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(1 / (1 + np.exp(-(self.slope * logits + self.intercept))))


def write_decision(folder: Path, decision: Decision) -> None:
    write_json(folder / DECISION, asdict(decision))


def read_decision(folder: Path) -> Decision:
    if not (folder / DECISION).is_file():
        raise UserError(
            f"{folder} is not an exported model. Make one with "
            "`lesionlab export RUNS_DIR --out MODEL_DIR`."
        )
    record = read_json(folder / DECISION)
    del record["format"]
    try:
        return Decision(**record)
    except TypeError as error:
        raise damaged(folder / DECISION) from error
