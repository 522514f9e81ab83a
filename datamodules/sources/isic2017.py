"""The ISIC 2017 challenge: melanoma against nevus and seborrheic keratosis, with masks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from datamodules.manifest import Reading, manifest
from datamodules.sources import metadata
from datamodules.sources.catalogue import ISIC2017_SPLITS
from datamodules.sources.download import provide
from datamodules.sources.files import Files

NAME = "isic2017"
TABLES = tuple(f"{stem}_Part3_GroundTruth.csv" for stem in ISIC2017_SPLITS.values())


def read(
    *, required: Sequence[str], optional: Sequence[str], root: str, url: str | None, download: bool
) -> Reading:
    """The whole set as one domain, with its official split."""
    metadata.check_domains([*required, *optional], [NAME])
    if not (required or optional):
        return Reading(manifest(pd.DataFrame()))
    if required:
        provide(NAME, Path(root), url, download)
    files = Files(Path(root))
    try:
        rows = describe(files)
    except metadata.MetadataMissing:
        if required:
            raise
        return Reading(manifest(pd.DataFrame()), [f"Left out {NAME}: it is not in {root}."])
    paths = rows["id"].map(files.image)
    label = metadata.labels(rows["diagnosis"], "all")
    rows = rows.assign(path=paths, mask=paths.map(files.mask), label=label, domain=NAME)
    return Reading(manifest(rows))


def describe(files: Files) -> pd.DataFrame:
    splits = [
        _split(files, stem, table).assign(split=split)
        for (split, stem), table in zip(ISIC2017_SPLITS.items(), TABLES, strict=True)
    ]
    return pd.concat(splits, ignore_index=True).assign(dataset=NAME)


def _split(files: Files, stem: str, table: str) -> pd.DataFrame:
    path = metadata.find_table(files, table)
    truth = metadata.read_table(path, ["image_id", "melanoma", "seborrheic_keratosis"])
    found = [metadata.flags(truth, name, path) for name in ("melanoma", "seborrheic_keratosis")]
    diagnosis = np.select(found, ["melanoma", "benign"], "nevus")
    rows = pd.DataFrame({"id": truth["image_id"], "diagnosis": diagnosis})
    # Copies of the set often drop this table, and nothing is trained on it.
    if details := files.named(f"{stem}_Data_metadata.csv"):
        people = metadata.read_table(details, ["image_id", "age_approximate", "sex"])
        age, sex = metadata.ages(people, "age_approximate", details), metadata.words(people, "sex")
        known = pd.DataFrame({"id": people["image_id"], "age": age, "sex": sex})
        rows = rows.merge(known, on="id", how="left")
    return rows
