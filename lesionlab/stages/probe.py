"""Fits a head on cached features in one go: to the source's labels, or to a round's answers."""

import torch

from lesionlab.model import load_head, save_model
from lesionlab.stages import networks
from lesionlab.stages.inputs import training_features
from lesionlab.stages.work import Machine, Work
from lightning_modules.components.heads import LinearHead


def run(work: Work, machine: Machine) -> None:
    source, anchors = work.rows.get("labelled"), None
    rows = work.rows.get("answered", source)
    assert rows is not None
    if rows is source:
        head = load_head(work.parent)
    else:
        head = networks.adaptable_head(work)
        anchors = None if source is None else training_features(work, machine, source)
    shares = 1 / rows.groupby("lesion")["label"].transform("size")
    fitted = work.build(
        features=training_features(work, machine, rows),
        labels=torch.tensor(rows["label"].to_numpy(), dtype=torch.float32),
        shares=torch.tensor(shares.to_numpy(), dtype=torch.float32),
        head=head if isinstance(head, LinearHead) else None,
        anchors=anchors,
    )
    save_model(work.output, work.preparation, work.parent, fitted)
