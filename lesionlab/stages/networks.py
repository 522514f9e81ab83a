"""The networks that a supervised stage starts from and leaves."""

from typing import Any

import pandas as pd
from torch import nn

from datamodules.errors import UserError
from datamodules.views.plain import PlainViews, Views
from lesionlab.model import load_backbone, load_head, save_model
from lesionlab.model_files import describe
from lesionlab.stages.inputs import training_features
from lesionlab.stages.work import Machine, Work, built
from lightning_modules.components.heads import LinearHead


def starting_backbone(work: Work) -> nn.Module:
    return nn.Identity() if work.on_features else load_backbone(work.parent)


def adaptable_head(work: Work) -> LinearHead | None:
    """The parent's head, if it has one."""
    head = load_head(work.parent)
    if not (head is None or isinstance(head, LinearHead)):
        raise UserError(
            "A k-NN, forest or SVM head cannot be trained further. Start from probe=sigmoid, "
            "probe=ridge or no probe."
        )
    return head


def new_head(work: Work, machine: Machine, rows: pd.DataFrame) -> LinearHead:
    """On a frozen backbone it standardises the features, by their spread over `rows`."""
    head = LinearHead(describe(work.parent)["backbone"]["width"])
    if work.settings["trainable"] == "none":
        head.standardise(training_features(work, machine, rows))
    return head


def plain_views(work: Work) -> Views | None:
    size = describe(work.parent)["backbone"]["size"]
    return None if work.on_features else PlainViews(size=size)


def training_views(work: Work) -> Views | None:
    views: Views | None = built(work.settings["views"])
    return views or plain_views(work)


def save_trained(work: Work, module: Any) -> None:
    backbone = work.parent if work.settings["trainable"] == "none" else module.backbone
    discriminator = getattr(module, "discriminator", None)
    save_model(work.output, work.preparation, backbone, module.head, discriminator)
