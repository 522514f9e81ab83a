"""Freezes the backbone and fills the feature cache, which later stages extend as they need."""

from lesionlab.model import load_discriminator, load_head, save_model
from lesionlab.stages.inputs import training_features
from lesionlab.stages.work import Machine, Work


def run(work: Work, machine: Machine) -> None:
    training_features(work, machine, work.unkeyed_rows["wanted"])
    rest = load_head(work.parent), load_discriminator(work.parent)
    save_model(work.output, work.preparation, work.parent, *rest)
