"""Writes a model's logit for each image that neither it nor an ancestor has trained on.

Scoring is in fp32 throughout, so that an image gets the same score on any machine and in any batch.
"""

from pathlib import Path

import pandas as pd
import torch

from datamodules.spreadsheet import write_csv
from lesionlab.lineage import was_seen
from lesionlab.model import load_head
from lesionlab.model_files import PREDICTIONS
from lesionlab.stages.inputs import features
from lesionlab.stages.work import Machine, Work

COLUMNS = ["image_id", "group", "domain", "split", "label", "logit", "age", "site", "sex"]


def run(work: Work, machine: Machine) -> None:
    rows = work.rows["scored"]
    unseen = rows[~was_seen(work.parent, rows, work.settings["leave_out"])]
    write(work, scored(work, machine, unseen, work.parent), PREDICTIONS)


@torch.no_grad()
def scored(work: Work, machine: Machine, rows: pd.DataFrame, model: Path) -> pd.DataFrame:
    head = load_head(model)
    if head is None or rows.empty:
        return rows.iloc[:0].assign(logit=0.0)
    logits = head(features(work, machine, rows, model, torch.float32))
    if not logits.isfinite().all():
        raise FloatingPointError(f"{model.name} gives scores that are not finite.")
    return rows.assign(logit=logits.double().numpy())


def write(work: Work, rows: pd.DataFrame, name: str) -> None:
    rows = rows.assign(image_id=rows["id"], split=work.settings["split"])
    write_csv(rows.astype({"label": int})[COLUMNS], work.output / name)
