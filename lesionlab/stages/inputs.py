"""The images or cached features of a stage's rows."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from datamodules.cache import ImageCache
from datamodules.samples import Samples
from datamodules.shards import Array, Shards
from lesionlab.model import load_backbone
from lesionlab.model_files import SHAPE, describe
from lesionlab.stages.work import Machine, Work
from lightning_modules.components.features import extract


def images(work: Work, machine: Machine, rows: pd.DataFrame) -> Samples:
    cache = ImageCache(work.image_cache, work.preparation)
    return Samples(cache.images(rows, machine.track), _labels(rows))


def features(
    work: Work, machine: Machine, rows: pd.DataFrame, model: Path, precision: torch.dtype
) -> Tensor:
    """(N, D) from a model's backbone. Each image is passed through it once, for all jobs."""
    spec = describe(model)["backbone"]
    cache = ImageCache(work.image_cache, work.preparation)
    parts = [spec["digest"], *(spec[key] for key in SHAPE[1:]), cache.shards.folder.name, precision]
    folder = work.feature_cache / "-".join(map(str, parts))
    shards, keys = Shards(folder, (spec["width"],), np.float32), cache.keys(rows)

    def make(missing: list[str]) -> Iterable[tuple[str, Array]]:
        at = {key: number for number, key in enumerate(keys)}
        pixels = images(work, machine, rows.iloc[[at[key] for key in missing]])
        batches = extract(load_backbone(model).to(machine.device), pixels, precision)
        found = zip(missing, (row for batch in batches for row in batch.numpy()), strict=True)
        return machine.track(found, len(missing), f"features of {len(missing):,} images")

    shards.fill(keys, make)
    return torch.from_numpy(shards.rows(keys)[:])


def training_features(work: Work, machine: Machine, rows: pd.DataFrame) -> Tensor:
    return features(work, machine, rows, work.parent, machine.precision)


def samples(work: Work, machine: Machine, role: str) -> Samples | None:
    """What the stage trains on in one role, if it has any such rows."""
    rows = work.rows.get(role)
    if rows is None:
        return None
    if work.on_features:
        return Samples(training_features(work, machine, rows).numpy(), _labels(rows))
    return images(work, machine, rows)


def _labels(rows: pd.DataFrame) -> Array | None:
    return rows["label"].to_numpy(np.float32) if "label" in rows else None
