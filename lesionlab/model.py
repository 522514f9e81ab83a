"""Saving and loading the networks of a stored model."""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from datamodules.identity import file_digest
from datamodules.images import Preparation
from lesionlab import model_files as files
from lightning_modules.components.backbones import Backbone
from lightning_modules.components.heads import Discriminator, LinearHead
from lightning_modules.components.probes import ForestHead, KernelHead, NeighbourHead
from lightning_modules.components.ridge import RidgeHead

FITTED = {head.__name__: head for head in (ForestHead, KernelHead, NeighbourHead)}


def load_backbone(folder: Path) -> Backbone:
    spec = files.describe(folder)["backbone"]
    backbone = Backbone(**{key: spec[key] for key in files.SHAPE})
    backbone.load_state_dict(_tensors(files.backbone_file(folder)))
    return backbone


def load_head(folder: Path) -> nn.Module | None:
    """Features -> logits, in eval mode."""
    kind = files.describe(folder)["head"]
    if kind is None:
        return None
    tensors = _tensors(folder / files.HEAD)
    if kind in FITTED:
        return FITTED[kind](tensors).eval()
    shape = len(tensors["mean"]), len(tensors.get("bottleneck.0.weight", ()))
    head = RidgeHead(*shape, len(tensors["centres"])) if kind == "RidgeHead" else LinearHead(*shape)
    head.load_state_dict(tensors)
    return head.eval()


def load_discriminator(folder: Path) -> Discriminator | None:
    if not (folder / files.DISCRIMINATOR).exists():
        return None
    tensors = _tensors(folder / files.DISCRIMINATOR)
    hidden, width = tensors["layers.0.weight"].shape
    discriminator = Discriminator(width, hidden)
    discriminator.load_state_dict(tensors)
    return discriminator.eval()


def save_model(
    folder: Path,
    preparation: Preparation | None,
    backbone: Backbone | Path,
    head: nn.Module | None = None,
    discriminator: nn.Module | None = None,
) -> None:
    """`backbone` is the network, or the stage that has it unchanged."""
    spec: dict[str, Any]
    if isinstance(backbone, Path):
        spec = files.describe(backbone)["backbone"]
        spec["stage"] = spec["stage"] or backbone.name
    else:
        _save(backbone, folder / files.BACKBONE)
        spec = {key: getattr(backbone, key) for key in (*files.SHAPE, "width")}
        spec |= {"digest": file_digest(folder / files.BACKBONE), "stage": None}
    for module, name in ((head, files.HEAD), (discriminator, files.DISCRIMINATOR)):
        if module is not None:
            _save(module, folder / name)
    kind = None if head is None else type(head).__name__
    record = {"backbone": spec, "head": kind, "preparation": preparation and asdict(preparation)}
    files.write_json(folder / files.MODEL, record)


def copy_model(source: Path, folder: Path) -> None:
    """Make `folder` a copy of a model's weights and description that needs no other folder."""
    for file in files.files_of(source):
        shutil.copyfile(file, folder / file.name)
    record = files.describe(source)
    record["backbone"]["stage"] = None
    files.write_json(folder / files.MODEL, record)


def _save(module: nn.Module, path: Path) -> None:
    tensors = {name: x.detach().cpu().contiguous() for name, x in module.state_dict().items()}
    path.write_bytes(save(tensors))  # so that a full disk is an OSError


def _tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (SafetensorError, FileNotFoundError) as error:
        raise files.damaged(path) from error
