"""The `metadata.csv` of an ISIC Archive export, in all four generations of its columns.

Older exports have `diagnosis` and `anatom_site_general`. Newer ones have the levels
`diagnosis_1`... and `anatom_site_1`..., and those in between have some of both.
Names are matched whole: one benign group's ends in "not melanocytic nevus".
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from datamodules.errors import UserError, some
from datamodules.manifest import Reading
from datamodules.sources import metadata
from datamodules.sources.files import Files
from datamodules.sources.metadata import words
from datamodules.sources.sheet import read_sheet

NAME = "archive"
TABLE = "metadata.csv"
# A user's own table may have `isic_id` and `diagnosis`, but none of these.
_TELLTALES = ("copyright_license", "benign_malignant", "diagnosis_1", "diagnosis_2", "diagnosis_3")
HEADER_HINTS = ("isic_id", *_TELLTALES)

_MELANOMA_GROUP = "malignant melanocytic proliferations (melanoma)"
_OLD_MELANOMA = ("melanoma", "melanoma metastasis")
_OLD_BENIGN = (
    "acrochordon",
    "angiofibroma or fibrous papule",
    "angiokeratoma",
    "angioma",
    "cafe-au-lait macule",
    "clear cell acanthoma",
    "dermatofibroma",
    "lentigo nos",
    "lentigo simplex",
    "lichenoid keratosis",
    "mucosal melanosis",
    "neurofibroma",
    "nevus spilus",
    "pigmented benign keratosis",
    "pyogenic granuloma",
    "scar",
    "seborrheic keratosis",
    "solar lentigo",
    "vascular lesion",
    "verruca",
)
_KERATINOCYTIC = (
    "actinic keratosis",
    "solar or actinic keratosis",
    "basal cell carcinoma",
    "squamous cell carcinoma",
    "squamous cell carcinoma in situ",
    "squamous cell carcinoma, invasive",
    "squamous cell carcinoma, nos",
)
# The newer names of sites, in the older words.
_SITES = {
    "acral nos": "palms/soles",
    "acral palms or soles": "palms/soles",
    "oral or genital": "oral/genital",
    "anogenital region": "oral/genital",
    "head and neck": "head/neck",
}


def is_export(columns: Collection[str]) -> bool:
    return "isic_id" in columns and any(name in columns for name in _TELLTALES)


def from_export(export: pd.DataFrame, source: object = TABLE, against: str = "benign") -> Reading:
    """An export's rows with all the manifest's columns but path, mask, domain and split.

    `export` is as `read_sheet` gives it, and its index is kept. `source` names it in messages.
    Melanoma is 1. Benign lesions are 0, or only nevi with `against="nevus"`. The rest is NaN.
    """
    rows = _described(export, source)
    rows["label"] = metadata.labels(rows["diagnosis"], against)
    notes = []
    if (unlabelled := rows["label"].isna()).any():
        names = _first(export, "diagnosis_3", "diagnosis_2", "diagnosis", "diagnosis_1")
        notes.append(
            f"{unlabelled.sum()} of {len(rows)} images in {source} are neither melanoma nor "
            f"{against}, and stay unlabelled: {_tally(names[unlabelled])}."
        )
    if "copyright_license" in export:
        notes.append(f"Licences in {source}: {_tally(export['copyright_license'])}.")
    return Reading(rows.drop(columns=["diagnosis", "origin"]), notes)


def describe(files: Files) -> pd.DataFrame:
    path = metadata.find_table(files, TABLE)
    export = read_sheet(path, HEADER_HINTS)
    if not is_export(export.columns):
        raise UserError(
            f"{path} is not an ISIC Archive export, which has isic_id and copyright_license "
            "columns. Read a table of your own with data=table."
        )
    return _described(export, path)


def _described(export: pd.DataFrame, source: object) -> pd.DataFrame:
    metadata.check_ids(export["isic_id"], source)
    special = words(export, "anatom_site_special")
    site = special.where(
        special.isin(_SITES), _first(export, "anatom_site_general", "anatom_site_1")
    )
    return pd.DataFrame(
        {
            "id": export["isic_id"],
            "diagnosis": _diagnoses(export),
            "lesion": metadata.names(export, "lesion_id"),
            "patient": metadata.names(export, "patient_id"),
            "age": metadata.ages(export, "age_approx", source),
            "site": site.replace(_SITES),
            "sex": words(export, "sex"),
            "origin": metadata.names(export, "attribution"),
            "dataset": NAME,
        }
    )


def _diagnoses(export: pd.DataFrame) -> pd.Series:
    kinds = ["melanoma", "nevus", "benign", "other"]
    top, group, name = (words(export, f"diagnosis_{level}") for level in (1, 2, 3))
    by_level = [
        group == _MELANOMA_GROUP,
        name == "nevus",
        top == "benign",
        name.isin(_KERATINOCYTIC),
    ]
    old = words(export, "diagnosis")
    verdict = _first(export, "diagnosis_1", "benign_malignant")
    undisputed = verdict.isin(["", "benign"])
    by_old_name = [
        old.isin(_OLD_MELANOMA) & verdict.isin(["", "malignant"]),
        (old == "nevus") & undisputed,
        (old.isin(_OLD_BENIGN) & undisputed) | (old.isin(["", "other"]) & (verdict == "benign")),
        old.isin(_KERATINOCYTIC),
    ]
    # Where an export has both, the levels hold the Archive's corrections.
    levelled = (group != "") | (name != "")
    found = np.where(levelled, np.select(by_level, kinds, ""), np.select(by_old_name, kinds, ""))
    return pd.Series(found, index=export.index)


def _first(export: pd.DataFrame, *columns: str) -> pd.Series:
    """In each row, the first of `columns` that is filled in."""
    cells = words(export, columns[0])
    return cells.where(cells != "", _first(export, *columns[1:])) if columns[1:] else cells


def _tally(cells: pd.Series) -> str:
    return some(f"{name or 'not given'} ({n})" for name, n in cells.value_counts().items())
