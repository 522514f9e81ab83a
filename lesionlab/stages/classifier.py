"""Trains a head, and as much of the backbone as is `trainable`, on the source's labels."""

import torch

from callbacks.keep_best import KeepBest
from datamodules.lesions import LesionDataModule
from lesionlab.stages import networks
from lesionlab.stages.inputs import samples
from lesionlab.stages.work import Machine, Work


def run(work: Work, machine: Machine) -> None:
    settings, train = work.settings, samples(work, machine, "labelled")
    assert train is not None
    data = LesionDataModule(
        train,
        samples(work, machine, "validation"),
        batch_size=settings["batch_size"],
        views=networks.training_views(work),
        plain_views=networks.plain_views(work),
        epoch_steps=settings["epoch_steps"],
        seed=settings["seed"],
    )
    kept = networks.adaptable_head(work) if settings.get("keep_head") else None
    head = kept or networks.new_head(work, machine, work.rows["labelled"])
    backbone = networks.starting_backbone(work)
    torch.manual_seed(settings["seed"])
    module = work.build(backbone=backbone, head=head.train())
    stopping = [KeepBest(settings["monitor"], settings["patience"])] if data.val else []
    if machine.fit(module, data, stopping):
        networks.save_trained(work, module)
