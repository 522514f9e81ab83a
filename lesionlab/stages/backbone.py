"""Fetches or draws the starting weights, so that later stages need no network."""

import hashlib
from pathlib import Path
from urllib.parse import urlparse

import torch

from datamodules.errors import UserError
from datamodules.identity import require_unchanged
from lesionlab.model import save_model
from lesionlab.model_files import SHAPE
from lesionlab.stages.work import Machine, Work
from lightning_modules.components.backbones import Backbone
from lightning_modules.components.weights import backbone_from_file

OFFLINE = (
    "Without a network, give a local copy with backbone.weights=FILE, or try the tools out with "
    "backbone=tiny."
)


def run(work: Work, machine: Machine) -> None:
    weights = work.settings["weights"]
    shape = {key: work.settings[key] for key in SHAPE}
    torch.manual_seed(work.settings.get("seed", 0))
    if weights == "random":
        backbone = Backbone(**shape)
    elif weights == "timm":
        try:
            backbone = Backbone(**shape, pretrained=True)
        except UserError:
            raise
        except Exception as error:  # the hub's client has many errors, with no common base
            reason = str(error).partition("\n")[0]
            failed = f"Could not get {shape['name']}'s weights: {reason}"
            raise UserError(f"{failed} {OFFLINE}") from error
    elif file := work.unkeyed.get("file"):
        backbone = backbone_from_file(Path(file), **shape)
        require_unchanged(file, *weights)
    else:
        backbone = backbone_from_file(_download(weights, work.weight_cache), **shape)
    save_model(work.output, None, backbone)


def _download(url: str, folder: Path) -> Path:
    import pooch

    name = f"{hashlib.sha256(url.encode()).hexdigest()[:8]}-{Path(urlparse(url).path).name}"
    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(url, None, name, folder, progressbar=True))
    except OSError as error:
        raise UserError(
            f"Could not download {url}. backbone=dino_vit_s comes from Hugging Face instead. "
            + OFFLINE
        ) from error
