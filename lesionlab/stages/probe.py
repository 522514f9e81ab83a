"""Fits a head on cached features in one go: to the source's labels, or to a round's answers."""

import pandas as pd
import torch

from lesionlab.model import load_head, save_model
from lesionlab.stages import networks
from lesionlab.stages.inputs import training_features
from lesionlab.stages.work import Machine, Work
from lightning_modules.components.heads import LinearHead


def run(work: Work, machine: Machine) -> None:
    is_round = "answered" in work.rows
    rows = work.rows["answered" if is_round else "labelled"]
    # A round must go on from the head before it. Any other probe does so where it can.
    head = networks.adaptable_head(work) if is_round else load_head(work.parent)
    anchors, read = None, rows
    if is_round and "labelled" in work.rows:
        read = pd.concat([rows, work.rows["labelled"]])
        anchors = training_features(work, machine, work.rows["labelled"])
    shares = 1 / read.groupby("lesion")["label"].transform("size")
    fitted = work.build(
        features=training_features(work, machine, rows),
        labels=torch.tensor(rows["label"].to_numpy(), dtype=torch.float32),
        shares=torch.tensor(shares.to_numpy(), dtype=torch.float32),
        head=head if isinstance(head, LinearHead) else None,
        anchors=anchors,
    )
    save_model(work.output, work.preparation, work.parent, fitted)
