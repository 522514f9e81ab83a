"""Scores each image by the folds that held it out, as the mean logit over the repeats."""

import pandas as pd

from lesionlab.lineage import was_seen
from lesionlab.model_files import CALIBRATION, PREDICTIONS
from lesionlab.stages.score import scored, write
from lesionlab.stages.work import Machine, Work


def run(work: Work, machine: Machine) -> None:
    # Queried lesions were in the pool, and are hard by choice. That bars them from the score, but
    # a calibration needs only that their labels were not learnt.
    for name, uses in ((PREDICTIONS, work.settings["leave_out"]), (CALIBRATION, ["labelled"])):
        folds = pd.concat(
            scored(work, machine, rows[~was_seen(model, rows, uses)], model)
            for model, rows in zip(work.inputs[1:], work.rows.values(), strict=True)
        )
        folds = folds[folds["given"]].copy() if name == PREDICTIONS else folds
        folds["logit"] = folds.groupby("id")["logit"].transform("mean")
        write(work, folds.drop_duplicates("id").sort_values("id"), name)
