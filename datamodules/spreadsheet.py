"""CSV files that are safe to open in a spreadsheet."""

import re
from pathlib import Path

import pandas as pd

from datamodules.atomic import write_text

# A spreadsheet runs a cell that starts like this as a formula. An apostrophe keeps it text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write atomically, with names from users' files kept as text. `as_typed` undoes that."""
    words = table.select_dtypes(exclude=["number", "bool"])
    guarded = table.assign(**{column: words[column].map(_as_text) for column in words})
    text = guarded.to_csv(index=False)
    if "\r" in text:  # it would start a new row, and is quoted only if lines end with it
        text = guarded.to_csv(index=False, lineterminator="\r\n")
    write_text(path, text)


def as_typed(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
