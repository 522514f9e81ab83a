"""Generated lesions, for trying the tools out. Results on them say nothing about skin.

A melanoma tends to be more ragged, more mottled and bluer than a nevus, but the two overlap.
Domains differ in lighting, noise and prevalence, and not in what makes a melanoma.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock
from numpy.typing import NDArray
from PIL import Image

from datamodules.atomic import replacing
from datamodules.errors import UserError, nearest
from datamodules.manifest import Reading, manifest

Floats = NDArray[np.float64]
SKIN, BROWN, BLUE = np.array([[0.82, 0.66, 0.58], [0.50, 0.33, 0.22], [0.25, 0.27, 0.40]])
MOST_PIXELS = 2048  # drawing a larger picture takes gigabytes
SITES = ("torso", "head/neck", "lower extremity", "upper extremity")


def read(
    *,
    required: Sequence[str],
    optional: Sequence[str],
    root: str,
    lesions: int,
    pixels: int,
    domains: Mapping[str, Mapping[str, Any]],
) -> Reading:
    """Draw `lesions` lesions for each wanted domain, once, into a folder under `root`."""
    if lesions < 1 or not 1 <= pixels <= MOST_PIXELS:
        raise UserError(f"Set data.lesions from 1, and data.pixels from 1 to {MOST_PIXELS}.")
    tables = []
    for name in dict.fromkeys([*required, *optional]):
        if name not in domains:
            raise UserError(f"There is no synthetic domain '{name}'. {nearest(name, domains)}")
        settings = json.dumps([lesions, pixels, domains[name]], sort_keys=True)
        version = hashlib.sha256(settings.encode() + Path(__file__).read_bytes()).hexdigest()
        folder = Path(root).absolute() / f"{name}-{version[:8]}"
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                with replacing(folder) as draft:
                    _generate(draft, name, lesions, pixels, **domains[name])
        table = _table(folder, lesions)
        stem = f"{folder}/" + table["id"]
        tables.append(
            table.assign(path=stem + ".png", mask=stem + "_segmentation.png", domain=name)
        )
    return Reading(manifest(pd.concat(tables).assign(dataset="synthetic")))


def _table(folder: Path, lesions: int) -> pd.DataFrame:
    with suppress(FileNotFoundError, ValueError, KeyError):
        table = pd.read_csv(folder / "lesions.csv")
        if table["lesion"].nunique() == lesions:
            return table
    raise UserError(f"{folder} is damaged. Delete it, and its lesions are drawn again.")


def _generate(
    folder: Path,
    domain: str,
    lesions: int,
    pixels: int,
    *,
    prevalence: float,
    tint: Sequence[float],
    noise: float,
) -> None:
    folder.mkdir()
    rows = []
    for lesion in range(lesions):
        seed = [lesion, *domain.encode()]
        rng = np.random.default_rng(seed)
        label = int(rng.random() < prevalence)
        patient = lesion - lesion % 2 if lesion % 8 < 2 else lesion  # some have two lesions
        for shot in range(rng.choice([1, 2, 3], p=[0.75, 0.2, 0.05])):
            image, mask = _photograph(np.random.default_rng([1, *seed]), rng, label, pixels)
            image = image + tint + rng.normal(0, noise, image.shape)
            name = f"{domain}_{lesion:05d}_{shot}"
            Image.fromarray(np.uint8(image.clip(0, 1) * 255)).save(folder / f"{name}.png")
            Image.fromarray(np.uint8(mask * 255)).save(folder / f"{name}_segmentation.png")
            rows.append(
                {
                    "id": name,
                    "label": label,
                    "lesion": f"{domain}_{lesion:05d}",
                    "patient": f"{domain}_p{patient:05d}",
                    "age": 20 + patient * 5 % 65,
                    "sex": ("female", "male")[patient % 3 % 2],
                    "site": SITES[lesion % len(SITES)],
                }
            )
    pd.DataFrame(rows).to_csv(folder / "lesions.csv", index=False)


def _photograph(
    lesion: np.random.Generator, camera: np.random.Generator, label: int, pixels: int
) -> tuple[Floats, NDArray[np.bool_]]:
    """One 4:3 picture and its mask. `lesion` draws what all pictures of a lesion share."""
    ragged, mottled, blue = (0.35 + 0.25 * label + lesion.normal(0, 0.2, 3)).clip(0, 1)
    y, x = np.mgrid[-1 : 1 : pixels * 1j, -4 / 3 : 4 / 3 : pixels * 4 // 3 * 1j]
    place = (x + 1j * y - complex(*camera.uniform(-0.25, 0.25, 2))) / camera.uniform(0.85, 1.15)
    place *= np.exp(2j * np.pi * camera.random())
    lobes = np.arange(2, 8)[:, None, None]
    phases, heights = lesion.uniform(0, 2 * np.pi, (6, 1, 1)), lesion.normal(0, 0.12, (6, 1, 1))
    edge = 1 + ragged * (heights * np.cos(lobes * np.angle(place) + phases)).sum(axis=0)
    depth = lesion.uniform(0.35, 0.55) * edge - np.abs(place)
    waves = lesion.normal(0, 9, (6, 1, 1)) + 1j * lesion.normal(0, 9, (6, 1, 1))
    texture = np.cos((waves * place).real + phases).mean(axis=0)[..., None]
    pigment = BROWN + blue * (BLUE - BROWN) + lesion.normal(0, 0.02, 3) + 0.5 * mottled * texture
    skin = SKIN * lesion.uniform(0.9, 1.1) + lesion.normal(0, 0.02, 3)
    cover = (depth / 0.1 + 0.5).clip(0, 1)[..., None]
    return cover * pigment + (1 - cover) * skin, depth > 0
