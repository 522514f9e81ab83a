"""Trains a backbone without labels. The module's `backbone` is kept, and its heads are dropped."""

import torch

from datamodules.lesions import LesionDataModule
from datamodules.views.plain import PlainViews
from lesionlab.model import load_backbone, save_model
from lesionlab.stages.inputs import images
from lesionlab.stages.work import Machine, Work, built


def run(work: Work, machine: Machine) -> None:
    settings, backbone = work.settings, load_backbone(work.parent)
    data = LesionDataModule(
        images(work, machine, work.rows["unlabelled"]),
        batch_size=settings["batch_size"],
        views=built(settings["views"]),
        plain_views=PlainViews(size=backbone.size),
        epoch_steps=settings["epoch_steps"],
        seed=settings["seed"],
    )
    torch.manual_seed(settings["seed"])
    module = work.build(backbone=backbone, n_images=len(data.train))
    if machine.fit(module, data):
        save_model(work.output, work.preparation, module.backbone)
