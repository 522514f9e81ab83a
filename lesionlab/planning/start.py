"""The first stage of every chain: the weights that it starts from."""

from pathlib import Path
from typing import Any

from datamodules.errors import UserError
from datamodules.identity import digests
from datamodules.images import Preparation
from lesionlab import caches
from lesionlab.config.settings import Settings
from lesionlab.model_files import RECORD, SEEN, SHAPE, describe, files_of
from lesionlab.planning.stage import Stage, digest


def start(settings: Settings, preparation: Preparation) -> Stage:
    keyed, unkeyed = _stored(settings) if settings["init"] else _backbone(settings)
    recipe = digest({key: x for key, x in keyed.items() if key != "seed"})
    return Stage(keyed["kind"], keyed, preparation, unkeyed=unkeyed, recipe=recipe)


def backbone_name(settings: Settings) -> str:
    """What the plan and the results call the starting weights."""
    if settings["init"]:
        folder = settings.path("init")
        stored = describe(folder)["backbone"]
        return f"{_with_depth(stored['name'], stored['depth'])} from {folder.name}"
    backbone, (name, weights) = settings["backbone"], _choice(settings)
    if weights == backbone["weights"] == "random":
        name += " (random weights)"
    elif weights not in ("timm", "random"):
        name = Path(weights).name
    return _with_depth(name, backbone["depth"])


def _with_depth(name: str, depth: int | None) -> str:
    return f"{name} ({depth} blocks)" if depth else name


def _choice(settings: Settings) -> tuple[str, str]:
    backbone = settings["backbone"]
    name, weights = str(backbone["name"]), str(backbone["weights"])
    if settings["start"] == "random":
        return name, "random"
    if settings["start"] == "pretrained" or weights == "random":
        return name, weights
    architecture = name.partition(".")[0]
    if str(backbone["supervised"]).partition(".")[0] != architecture:
        raise UserError(
            f"No supervised weights are known for {architecture}. Name timm's with "
            "backbone.supervised=, or use backbone=dino_resnet50 or backbone=dino_vit_s."
        )
    return backbone["supervised"], "timm"


def _backbone(settings: Settings) -> tuple[dict[str, Any], dict[str, Any]]:
    name, weights = _choice(settings)
    keyed = {
        "kind": "backbone",
        "name": name,
        "weights": weights,
        "size": settings["image_size"],
        "pooling": settings["backbone"]["pooling"],
        "depth": settings["backbone"]["depth"],
    }
    if weights == "random":
        return keyed | {"seed": settings["pretext_seed" if settings.has("pretext") else "seed"]}, {}
    if weights == "timm" or weights.startswith(("http://", "https://")):
        return keyed, {}
    file = Path(weights).expanduser().absolute()
    if not file.is_file():
        raise UserError(f"backbone.weights={weights} is not a file, an address, timm or random.")
    return keyed | {"weights": _digests(settings, [file])}, {"file": str(file)}


def _stored(settings: Settings) -> tuple[dict[str, Any], dict[str, Any]]:
    folder = settings.path("init")
    model = describe(folder)
    if model["backbone"]["size"] != settings["image_size"]:
        size = model["backbone"]["size"]
        raise UserError(f"{folder} works on {size}-pixel images. Set image_size={size}.")
    for file in (folder / SEEN, folder / RECORD):
        if not file.is_file():
            raise UserError(
                f"{file} is missing, and init= needs it to know what the model was trained on. "
                "Put it back."
            )
    files = _digests(settings, [*files_of(folder), folder / SEEN])
    keyed = {"kind": "init", "files": files, "head": bool(model["head"])}
    return keyed | {key: model["backbone"][key] for key in SHAPE}, {"folder": str(folder)}


def _digests(settings: Settings, files: list[Path]) -> list[str]:
    return list(digests(map(str, files), caches.digests(settings.path("cache_dir"))).values())
