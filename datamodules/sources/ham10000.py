"""HAM10000's metadata, as Harvard Dataverse and Kaggle publish it."""

import pandas as pd

from datamodules.sources import metadata
from datamodules.sources.files import Files
from datamodules.sources.metadata import words

NAME = "ham10000"
TABLES = ("HAM10000_metadata", "HAM10000_metadata.csv", "HAM10000_metadata.tab")
_DIAGNOSES = {
    "mel": "melanoma",
    "nv": "nevus",
    **dict.fromkeys(["bkl", "df", "vasc"], "benign"),
    **dict.fromkeys(["akiec", "bcc"], "other"),
}


def describe(files: Files) -> pd.DataFrame:
    """Rows keep the file's order, which decides each lesion's first image."""
    path = metadata.find_table(files, *TABLES)
    table = metadata.read_table(path, ["image_id", "lesion_id", "dx", "age", "sex", "localization"])
    diagnosis = words(table, "dx").map(_DIAGNOSES)
    metadata.refuse(table["dx"], diagnosis.isna(), path, f"It must be in {', '.join(_DIAGNOSES)}.")
    return pd.DataFrame(
        {
            "id": table["image_id"],
            "diagnosis": diagnosis,
            "lesion": metadata.names(table, "lesion_id"),
            "age": metadata.ages(table, "age", path),
            "site": words(table, "localization"),
            "sex": words(table, "sex"),
            # Only Dataverse's form has this column.
            "origin": words(table, "dataset"),
            "dataset": NAME,
        }
    )
