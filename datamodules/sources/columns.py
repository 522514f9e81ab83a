"""Which column of a user's table is which, and what its cells mean."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from datamodules.errors import UserError, nearest, some
from datamodules.manifest import Reading
from datamodules.sources import archive
from datamodules.sources.labels import plain, read_labels
from datamodules.sources.metadata import names, numbers, refuse, words
from datamodules.sources.sheet import NoHeaderError, column_name, read_sheet

# The user's name for each column: None to recognise it, False to leave it unread.
Columns = Mapping[str, str | int | None]

# The first that a table has is taken.
SPELLINGS = {
    "image": "image image_path file_path path file_name image_file file image_name image_id "
    "isic_id img img_id photo picture id",
    "label": "label labels class target diagnosis dx melanoma is_melanoma benign_malignant",
    "lesion_id": "lesion_id lesion_no lesion_number lesion",
    "patient_id": "patient_id patient_no patient_number patient subject_id mrn",
    "domain": "domain",
    "split": "split partition subset",
    "mask": "mask mask_path mask_file segmentation",
    "age": "age age_approx age_approximate age_years",
    "sex": "sex gender",
    "site": "anatom_site_general anatom_site body_site localization localisation site location",
}
SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_SEXES = {"m": "male", "man": "male", "f": "female", "w": "female", "woman": "female"}
_IN_MANIFEST = {"image": "id", "lesion_id": "lesion", "patient_id": "patient"}


def load(path: Path, columns: Columns) -> pd.DataFrame:
    """The table's cells, below the row that names its image column."""
    for key in columns:
        if key not in SPELLINGS:
            raise UserError(f"There is no data.columns.{key}. {nearest(key, SPELLINGS)}")
    usual = SPELLINGS["image"].split()
    named = columns.get("image")
    hints = [str(named)] if named else [*usual, *map(_letters, usual)]
    try:
        return read_sheet(path, hints)
    except NoHeaderError as error:
        raise UserError(f"{error} Name the images' column with data.columns.image=NAME.") from error


def interpret(
    sheet: pd.DataFrame, path: Path, columns: Columns, labels: Mapping[str, float]
) -> Reading:
    """The manifest's columns but `path`, with images and masks as typed. The index is kept."""
    rows = pd.DataFrame("", sheet.index, [_IN_MANIFEST.get(key, key) for key in SPELLINGS])
    rows = rows.assign(label=float("nan"), age=float("nan"), dataset="own")
    if archive.is_export(sheet.columns):
        export = archive.from_export(sheet, path)
        unread = [_IN_MANIFEST.get(key, key) for key, name in columns.items() if name is False]
        rows = rows.assign(**export.rows.drop(columns=unread, errors="ignore"))
        # Only what a user has added to an export, or names, is read as in any other table.
        added = {key: key for key in ("label", "domain", "split", "mask") if key in sheet}
        named = {key: name for key, name in columns.items() if name is not None}
        found = _recognise(sheet.columns, path, dict.fromkeys(SPELLINGS, False) | added | named)
        notes = [] if "label" in found else list(export.notes)
    else:
        found = _recognise(sheet.columns, path, columns)
        notes = _choices(found, sheet.columns, path)
        absent = f"column among {some(sheet.columns, 20)}. Name it with data.columns"
        if "image" not in found:
            raise UserError(f"{path} has no image {absent}.image=NAME.")
        if "label" not in found and columns.get("label") is not False:
            raise UserError(
                f"{path} has no label {absent}.label=NAME, or set that to false if there is none."
            )
    for key, name in found.items():
        rows[_IN_MANIFEST.get(key, key)] = _values(key, sheet, name, path, labels)
    if "age" in found:
        cells = names(sheet, found["age"])
        # No method trains on age, so one like "90+" is no reason to stop.
        if len(odd := cells[rows["age"].isna() & (cells != "")]):
            notes.append(f"Ages that are not in years are left unknown: {some(odd.unique())}.")
    return Reading(rows, notes)


def _recognise(header: Collection[str], path: Path, columns: Columns) -> dict[str, str]:
    found = {}
    for key, typed in columns.items():
        if typed is not None and typed is not False:
            found[key] = column_name(str(typed))
            if found[key] not in header:
                raise UserError(
                    f"{path} has no column '{typed}' for data.columns.{key}. "
                    f"{nearest(found[key], header)}"
                )
    free = [name for name in header if name not in found.values()]
    for key, spellings in SPELLINGS.items():
        usual = [_letters(spelling) for spelling in spellings.split()]
        fits = [name for spelling in usual for name in free if _letters(name) == spelling]
        if columns.get(key) is not None or not fits:
            continue
        # A clinical diagnosis beside the pathologist's, say: a wrong guess would go unnoticed.
        if key == "label" and len(fits) > 1 and fits[0] != key:
            raise UserError(
                f"{path} has several columns that could be the label: {some(fits)}. "
                f"Choose one, as in data.columns.label={fits[0]}."
            )
        found[key] = fits[0]
    return found


def _choices(found: Mapping[str, str], header: Collection[str], path: Path) -> list[str]:
    notes = []
    if renamed := [f"{name} as {key}" for key, name in found.items() if name != key]:
        notes.append(f"Columns of {path.name}: read {', '.join(renamed)}.")
    unread = [name for name in header if name not in found.values()]
    if unread and "patient_id" not in found:
        notes.append(
            f"Columns of {path.name} not read: {some(unread, 10)}. If one names the patient, set "
            "data.columns.patient_id to it, so that nobody is in both training and test."
        )
    return notes


def _values(
    key: str, sheet: pd.DataFrame, name: str, path: Path, labels: Mapping[str, float]
) -> pd.Series:
    cells = sheet[name]
    if key == "image":
        refuse(cells, cells == "", path, "Give the image's name, or delete the row.")
        return cells
    if key == "label":
        return read_labels(cells, labels, f"{path.name}, row")
    cells = names(sheet, name)
    if key == "split":
        splits = cells.map({typed: SPLITS.get(plain(typed), "") for typed in cells.unique()})
        fix = "Write train, val or test, or leave the column unread with data.columns.split=false."
        refuse(cells, (cells != "") & (splits == ""), path, fix)
        return splits
    if key == "age":
        years = numbers(cells.str.normalize("NFKC"))
        return years.where(years.between(0, 130))
    if key in ("sex", "site"):
        return words(sheet, name).replace(_SEXES if key == "sex" else {})
    if key == "mask":
        return cells
    rounded = cells.str.fullmatch(r"\d[.,]\d+E\+\d+")
    refuse(cells, rounded, path, "A spreadsheet has rounded it. Export that column as text.")
    # p01 and P01 are one patient, under the spelling that comes first.
    return cells.groupby(cells.str.casefold()).transform("first")


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name)
