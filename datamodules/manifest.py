"""The one table that every source of images is read into."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from datamodules.errors import UserError, some

TEXT = ("id", "path", "mask", "lesion", "patient", "domain", "split", "site", "sex", "dataset")
NUMBERS = ("label", "age")


@dataclass(frozen=True)
class Reading:
    """What a reader gives: a manifest, and sentences that a run prints and records."""

    rows: pd.DataFrame
    notes: list[str] = field(default_factory=list)


def manifest(rows: pd.DataFrame) -> pd.DataFrame:
    """Give a reader's rows the manifest's columns, types and order.

    id       the image's name, unique within its domain
    path     its file, absolute; "" if the file was not found
    mask     its lesion mask, or ""
    label    1 for melanoma, 0 for benign, NaN for unlabelled
    lesion   shared by images of one lesion; defaults to the id
    patient  shared by one person's images, or ""
    domain   an image that is in two domains has two rows
    split    "train", "val" or "test" where the source prescribes one, else ""
    dataset  where the image comes from, which decides its licence
    age, site, sex   NaN or "" where unknown

    Equal `lesion` or `patient` values mean the same lesion or patient, whatever the domain.
    """
    table = rows.reindex(columns=[*TEXT, *NUMBERS])
    for column in TEXT:
        table[column] = table[column].astype(object).fillna("").astype(str)
    table[list(NUMBERS)] = table[list(NUMBERS)].astype(np.float64)
    table["lesion"] = table["lesion"].where(table["lesion"] != "", table["id"])
    repeated = table.loc[table.duplicated(["domain", "id"]), "id"]
    if len(repeated):
        raise UserError(f"These images are listed twice: {some(repeated)}. Keep one row for each.")
    return table.sort_values(["domain", "id"], ignore_index=True)
