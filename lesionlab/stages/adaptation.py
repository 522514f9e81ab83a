"""Trains the parent's model further, on the source, the target's pool and any answers so far."""

import pandas as pd
import torch

from datamodules.errors import UserError
from datamodules.lesions import AdaptationDataModule
from lesionlab.model import load_discriminator, load_head
from lesionlab.stages import networks
from lesionlab.stages.inputs import samples
from lesionlab.stages.work import Machine, Work
from lightning_modules.components.heads import LinearHead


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
    head = load_head(work.parent) or networks.new_head(work, machine, pd.concat(work.rows.values()))
    if not isinstance(head, LinearHead):
        raise UserError("Only a linear head can be adapted. Start from probe=sigmoid or no probe.")
    backbone, discriminator = networks.starting_backbone(work), load_discriminator(work.parent)
    torch.manual_seed(settings["seed"])
    # With nothing to align, an untrained discriminator would only mislead the sampler.
    plain = {} if data.pool else {"alignment": "none"}
    module = work.build(backbone=backbone, head=head, discriminator=discriminator, **plain)
    if machine.fit(module.train(), data):
        networks.save_trained(work, module)
