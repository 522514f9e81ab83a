"""Trains the parent's model further, on the source, the target's pool and any answers so far."""

import pandas as pd
import torch

from datamodules.lesions import AdaptationDataModule
from lesionlab.model import load_discriminator
from lesionlab.stages import networks
from lesionlab.stages.inputs import samples
from lesionlab.stages.work import Machine, Work


def run(work: Work, machine: Machine) -> None:
    settings = work.settings
    data = AdaptationDataModule(
        samples(work, machine, "labelled"),
        samples(work, machine, "unlabelled"),
        samples(work, machine, "answered"),
        batch_size=settings["batch_size"],
        epoch_steps=settings["epoch_steps"],
        target_share=settings.get("target_share", 0.0),
        views=networks.training_views(work),
        seed=settings["seed"],
    )
    rows = pd.concat(work.rows.values())
    head = networks.adaptable_head(work) or networks.new_head(work, machine, rows)
    backbone, discriminator = networks.starting_backbone(work), load_discriminator(work.parent)
    torch.manual_seed(settings["seed"])
    # With nothing to align, an untrained discriminator would only mislead the sampler.
    plain = {} if data.pool else {"alignment": "none"}
    module = work.build(backbone=backbone, head=head, discriminator=discriminator, **plain)
    if machine.fit(module.train(), data):
        networks.save_trained(work, module)
