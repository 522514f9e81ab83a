"""Fits one of the classical probes on the source's cached features."""

import torch

from lesionlab.model import save_model
from lesionlab.stages.inputs import training_features
from lesionlab.stages.work import Machine, Work


def run(work: Work, machine: Machine) -> None:
    rows = work.rows["labelled"]
    labels = torch.tensor(rows["label"].to_numpy(), dtype=torch.float32)
    head = work.build(features=training_features(work, machine, rows), labels=labels)
    save_model(work.output, work.preparation, work.parent, head)
