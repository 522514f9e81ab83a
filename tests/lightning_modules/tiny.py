"""Each method on a tiny network and random data, under a plain `Trainer`."""

import numpy as np
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import LambdaCallback

from datamodules.lesions import AdaptationDataModule, LesionDataModule
from datamodules.samples import Samples
from datamodules.views.dino import MultiCropViews
from datamodules.views.pirl import JigsawViews, RotationViews
from datamodules.views.plain import AugmentedViews, PlainViews
from lightning_modules.aada import AADA
from lightning_modules.components.backbones import Backbone
from lightning_modules.components.heads import LinearHead
from lightning_modules.dann import DANN
from lightning_modules.dino import DINO
from lightning_modules.finetune import Finetune
from lightning_modules.pirl import PIRL

SIZE, WIDTH = 32, 6
JITTER = [0.2, 0.2, 0.2, 0.02]
PLAIN = PlainViews(size=SIZE)
AUGMENTED = AugmentedViews(size=SIZE, scale=[0.5, 1], jitter=JITTER)
SGD = {"optimizer": "sgd", "lr": 0.01, "momentum": 0.9, "weight_decay": 0.001}


def images(count, seed=0, labelled=True):
    coarse = np.random.default_rng(seed).integers(0, 256, (count, 4, 4, 3), np.uint8)
    pixels = coarse.repeat(SIZE // 4, axis=1).repeat(SIZE // 4, axis=2)
    return Samples(pixels, np.arange(count) % 2.0 if labelled else None)


def features(count, seed=0, labelled=True, shift=0.0):
    labels = np.arange(count) % 2.0
    points = np.random.default_rng(seed).normal(size=(count, WIDTH)) + labels[:, None] + shift
    return Samples(points.astype(np.float32), labels if labelled else None)


def backbone(name="test_resnet"):
    """Seeds torch too. timm zeroes each block's last gain, which would stop its gradients."""
    torch.manual_seed(0)
    if name is None:
        return torch.nn.Identity()
    network = Backbone(name, SIZE)
    for part in network.modules():
        if isinstance(part, torch.nn.BatchNorm2d):
            torch.nn.init.ones_(part.weight)
    return network


def trained_head(network):
    head = LinearHead(getattr(network, "width", WIDTH))
    torch.nn.init.normal_(head.linear.weight, std=0.1)
    return head


def pirl(task="jigsaw", name="test_resnet", count=8, **changes):
    settings = {"width": 8, "negatives": 5, "temperature": 0.07, "transformed_weight": 0.5}
    settings |= SGD | {"bank_momentum": 0.5} | changes
    views = {"jigsaw": JigsawViews, "rotation": RotationViews}[task](size=SIZE, jitter=JITTER)
    data = LesionDataModule(
        images(count, labelled=False), batch_size=4, views=views, plain_views=PLAIN
    )
    return PIRL(backbone(name), count, task=task, **settings), data


def dino(name="test_resnet", local_crops=2, steps=2, **changes):
    settings = {
        "hidden": 16,
        "bottleneck": 8,
        "prototypes": 12,
        "student_temperature": 0.1,
        "teacher_temperature": 0.04,
        "centre_momentum": 0.9,
        "teacher_momentum": [0.8, 1.0],
        "head_epochs": 1,
        "warmup_epochs": 10,
        "optimizer": "adamw",
        "head_lr": 0.128,
        "lr": 0.064,
        "min_lr": 1e-6,
        "momentum": 0.9,
        "weight_decay": [0.04, 0.4],
        "clip": 3.0,
    }
    scales = {"global_scale": [0.4, 1], "local_scale": [0.05, 0.4]}
    views = MultiCropViews(size=SIZE, local_size=16, local_crops=local_crops, **scales)
    data = LesionDataModule(images(8, labelled=False), batch_size=4, views=views, epoch_steps=steps)
    return DINO(backbone(name), **settings | changes), data


def finetune(name="test_resnet", **changes):
    network, make = backbone(name), images if name else features
    settings = SGD | {"trainable": "all", "schedule": "cosine", "head_lr_factor": 1} | changes
    views = {"views": AUGMENTED, "plain_views": PLAIN} if name else {}
    data = LesionDataModule(make(8), make(6, 1), make(7, 2), batch_size=4, **views)
    return Finetune(network, trained_head(network), **settings), data


def dann(name="test_resnet", steps=2, method=DANN, **changes):
    network, make = backbone(name), images if name else features
    settings = SGD | {"alignment": "dann", "alignment_weight": 1.0, "trainable": "all"}
    settings |= {"bottleneck": 8, "discriminator_width": 8, "backbone_lr_factor": 0.1} | changes
    data = AdaptationDataModule(
        make(12),
        make(10, 1, labelled=False),
        make(3, 2) if method is AADA else None,
        batch_size=4,
        epoch_steps=steps,
        views=AUGMENTED if name else None,
    )
    return method(network, trained_head(network), **settings), data


def trainer(epochs=1, callbacks=(), **options):
    quiet = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    options = dict.fromkeys(quiet, False) | options
    return Trainer(accelerator="cpu", max_epochs=epochs, callbacks=[*callbacks], **options)


def fit(module, data, epochs=1, callbacks=(), **options):
    run = trainer(epochs, callbacks, **options)
    run.fit(module, datamodule=data)
    return run


def noting(hook, read):
    """A callback whose `notes` hold what `read(trainer, module, ...)` gave at each `hook`."""
    notes = []
    callback = LambdaCallback(**{hook: lambda *arguments: notes.append(read(*arguments))})
    callback.notes = notes
    return callback


def state(module):
    return {name: tensor.clone() for name, tensor in module.state_dict().items()}


def changed(before, module):
    return {name for name, x in module.state_dict().items() if not torch.equal(x, before[name])}
