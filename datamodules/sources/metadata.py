"""What the public sets' readers share.

Each describes its set with the columns id, diagnosis, dataset and, where it knows them, lesion,
patient, age, site, sex, split and origin (the contributing clinic). A diagnosis is "melanoma",
"nevus", "benign" (any other benign lesion), "other" (neither benign nor melanoma) or "" (unsure).
"""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import pandas as pd

from datamodules.errors import UserError, nearest, some
from datamodules.sources.files import Files
from datamodules.sources.labels import is_placeholder
from datamodules.sources.sheet import read_sheet

# The diagnoses that count as 0, by what melanoma is set against.
NEGATIVES = {
    "nevus": ("nevus",),
    "benign": ("nevus", "benign"),
    "all": ("nevus", "benign", "other"),
}


class MetadataMissing(UserError):
    """A set's folder lacks one of its tables."""


def check_domains(asked: Iterable[str], known: Collection[str]) -> None:
    for name in asked:
        if name not in known:
            raise UserError(f"This data has no domain '{name}'. {nearest(name, known)}")


def find_table(files: Files, *spellings: str) -> Path:
    path = files.named(*spellings)
    if path is None:
        raise MetadataMissing(
            f"{files.folder} has no {spellings[0]}. Put that file there, or set data.root= to a "
            "whole copy. Nothing is downloaded into a folder that already holds files."
        )
    return path


def read_table(path: Path, columns: Sequence[str]) -> pd.DataFrame:
    """A set's table as text. The first of `columns` is the image's id."""
    table = read_sheet(path, columns)
    if absent := [column for column in columns if column not in table]:
        raise UserError(f"{path} has no column {some(absent)}. Use the file as it was published.")
    check_ids(table[columns[0]], path)
    return table


def check_ids(ids: pd.Series, source: object) -> None:
    refuse(ids, ids == "", source, "Give the image's id, or delete the row.")
    refuse(ids, ids.duplicated(), source, "It is listed twice: keep one row.")


def refuse(cells: pd.Series, wrong: pd.Series, source: object, fix: str) -> None:
    """Name the first wrong cell of a column whose index is the row number."""
    if wrong.any():
        row = wrong.idxmax()
        raise UserError(f"{source}, row {row}: {cells.name} is '{cells[row]}'. {fix}")


def names(table: pd.DataFrame, column: str) -> pd.Series:
    """A column as typed, with "" for marks such as NA, which would make strangers one patient."""
    if column not in table:
        return pd.Series("", index=table.index, name=column, dtype=str)
    cells = table[column]
    return cells.mask(cells.isin(list(filter(is_placeholder, cells.unique().tolist()))), "")


def words(table: pd.DataFrame, column: str) -> pd.Series:
    """The same in lower case, with single spaces."""
    cells = names(table, column)
    return cells.map({cell: " ".join(cell.lower().split()) for cell in cells.unique()}).astype(str)


def numbers(cells: pd.Series) -> pd.Series:
    # Ages and classes have no thousands, so a comma can only be a decimal one.
    spelled = pd.Series(cells.unique(), index=cells.unique(), dtype=str)
    return cells.map(pd.to_numeric(spelled.str.replace(",", "."), errors="coerce")).astype(float)


def ages(table: pd.DataFrame, column: str, source: object) -> pd.Series:
    cells = words(table, column)
    years = numbers(cells)
    refuse(cells, (cells != "") & ~years.between(0, 130), source, "Give years, or leave it blank.")
    return years


def flags(table: pd.DataFrame, column: str, source: object) -> pd.Series:
    """A ground truth's column of 0 and 1, as booleans."""
    values = numbers(table[column])
    refuse(table[column], ~values.isin([0, 1]), source, "It must be 0 or 1.")
    return values == 1


def labels(diagnoses: pd.Series, against: str) -> pd.Series:
    """1 for melanoma, 0 for what it is set against, NaN for the rest."""
    return diagnoses.map({"melanoma": 1.0} | dict.fromkeys(NEGATIVES[against], 0.0)).astype(float)
