"""The rows of a user's table that are one image, one lesion or one patient."""

from pathlib import Path

import pandas as pd

from datamodules.errors import UserError, some
from datamodules.manifest import Reading


def without_repeats(rows: pd.DataFrame, table: Path) -> Reading:
    """Keep one of the rows that say the same of one image. Rows that disagree are an error."""
    image = rows["path"].where(rows["path"] != "", rows["id"])
    repeats = rows.assign(id=image).duplicated()
    rows, image = rows[~repeats], image[~repeats]
    if len(twice := image[image.duplicated()]):
        same = rows[image == twice.iloc[0]]
        differ = [name for name in same if name != "id" and same[name].nunique(dropna=False) > 1]
        raise UserError(
            f"{table}, rows {some(same.index)}: the image '{same['id'].iloc[0]}' is listed more "
            f"than once, with a different {some(differ)}. Keep one row for each image."
        )
    dropped = repeats.index[repeats]
    note = f"Rows of {table.name} that repeat an earlier one are left out: {some(dropped)}."
    return Reading(rows, [note] if len(dropped) else [])


def with_patients(rows: pd.DataFrame, table: Path) -> pd.DataFrame:
    """Give a lesion's patient to those of its rows that name none, so they stay one lesion."""
    named = rows[rows["lesion"] != ""]
    blank = named.loc[named["patient"] == "", "lesion"]
    known = named[(named["patient"] != "") & named["lesion"].isin(blank)]
    owners = known.drop_duplicates(["lesion", "patient"]).set_index("lesion")["patient"]
    if len(unclear := blank[blank.isin(owners.index[owners.index.duplicated()])]):
        lesion = unclear.iloc[0]
        raise UserError(
            f"{table}, row {unclear.index[0]} has no patient, and lesion '{lesion}' could be that "
            f"of {some(owners[lesion])}. Fill in the patient."
        )
    owner = blank.map(owners).reindex(rows.index)
    return rows.assign(patient=rows["patient"].where(owner.isna(), owner))


def check_labels(rows: pd.DataFrame, table: Path) -> None:
    labelled = rows[(rows["lesion"] != "") & rows["label"].notna()]
    mixed = labelled[labelled.groupby(["patient", "lesion"])["label"].transform("nunique") > 1]
    if len(mixed):
        lesions = mixed.groupby(["patient", "lesion"], sort=False).groups
        raise UserError(
            f"{table} labels one lesion both melanoma and benign: "
            f"{some(f'{name} (rows {some(at)})' for (_, name), at in lesions.items())}. "
            "Correct the labels, or give different lesions different ids."
        )


def qualified(rows: pd.DataFrame, prefix: str) -> pd.DataFrame:
    """Make the clinic's own numbering unique: lesion 1 of A is not B's, nor a public set's."""
    own = rows["dataset"] == "own"  # The Archive's ids are global, and should meet their copies.
    patient = rows["patient"]
    lesion = (patient + "/").where(patient != "", "") + rows["lesion"]
    # Image 7 with no lesion id is not an image of lesion 7.
    lesion = lesion.where(rows["lesion"] != "", "image/" + rows["id"])
    return rows.assign(
        lesion=rows["lesion"].mask(own, f"{prefix}/" + lesion),
        patient=patient.mask(own & (patient != ""), f"{prefix}/" + patient),
    )
