"""Finding a backbone's weights in a file that someone else saved."""

import argparse
import pickle
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from datamodules.errors import UserError, some
from lightning_modules.components.backbones import Backbone

_UNREADABLE = pickle.PickleError, SafetensorError, RuntimeError, EOFError, LookupError, OSError


def backbone_from_file(path: Path, name: str, size: int, **shape: Any) -> Backbone:
    """Load weights that are bare, prefixed, or inside a full checkpoint (its teacher's, if any).

    Weights that do not fill the whole network are an error, never a partly random network.
    """
    saved = dict(_tensors(_read(path)))
    expected = Backbone(name, size).network.state_dict()
    needed = [key for key in expected if not key.endswith("num_batches_tracked")]
    prefixes = {key.removesuffix(needed[0]) for key in saved if key.endswith(needed[0])} | {""}
    lacking = {p: [key for key in needed if p + key not in saved] for p in sorted(prefixes)}
    whole = [prefix for prefix, keys in lacking.items() if not keys]
    whole = [prefix for prefix in whole if "teacher" in prefix] or whole
    wrong = f"{path} does not hold the weights of a {name.partition('.')[0]}"
    fix = "Set backbone.name to its architecture."
    if not whole:
        fewest = min(lacking.values(), key=len)
        raise UserError(f"{wrong}: it lacks {some(fewest, 3)}. {fix}")
    if len(whole) > 1:
        raise UserError(f"{path} holds several networks ({some(whole)}). Save the one you want.")
    found = {key.removeprefix(whole[0]): x for key, x in saved.items() if key.startswith(whole[0])}
    parts = {key.partition(".")[0] for key in expected}
    if extra := [key for key in found if key not in expected and key.partition(".")[0] in parts]:
        raise UserError(f"{wrong}: it also has {some(extra, 3)}. {fix}")
    weights = {key: found.get(key, fresh) for key, fresh in expected.items()}
    try:
        return Backbone(name, size, **shape, pretrained=True, weights=weights)
    except RuntimeError as error:
        raise UserError(f"{wrong}: its tensors have other shapes. {fix}") from error


def _read(path: Path) -> object:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        with torch.serialization.safe_globals([argparse.Namespace]):  # DINO saves its arguments
            return torch.load(path, map_location="cpu", weights_only=True)
    except _UNREADABLE as error:
        raise UserError(
            f"{path} is damaged, or holds more than tensors and plain values. Save its state "
            "dict alone, with torch.save or safetensors."
        ) from error


def _tensors(saved: object, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    if isinstance(saved, Tensor):
        yield prefix.removesuffix("."), saved
    elif isinstance(saved, Mapping):
        for key, value in saved.items():
            yield from _tensors(value, f"{prefix}{key}.")
