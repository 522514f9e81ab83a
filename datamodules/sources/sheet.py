"""CSV, TSV and xlsx files, as people save them, read into a table of text."""

import csv
import io
import re
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from datamodules.errors import UserError, some

SUFFIXES = (".csv", ".tsv", ".xlsx")
MAX_MEGABYTES = 250
MAX_ROWS = 1_048_576  # A spreadsheet's own limit.
MAX_COLUMNS = 500
HEADER_WITHIN = 50

_Row = list[str]
_SAVE_AS = 'Save it as "CSV UTF-8" or as xlsx.'


class NoHeaderError(UserError):
    """No row holds any of the expected column names."""


def column_name(typed: str) -> str:
    """The one spelling of a header: ` Lesion-ID ` is `lesion_id`."""
    return re.sub(r"[\s\-]+", "_", typed.strip().lower())


def read_sheet(path: Path, header_hints: Collection[str]) -> pd.DataFrame:
    """Read the rows below the first row that holds one of `header_hints`.

    Cells are stripped text, "" if empty, and columns are spelled by `column_name`. The index is
    the row number in the file. Empty rows and columns without a name are left out.
    """
    hints = [column_name(hint) for hint in header_hints]
    try:
        _check_size(path, path.stat().st_size)
        if path.suffix.lower() == ".xlsx":
            return _read_workbook(path, hints)
        return _read_text(path, hints)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from error


def _read_text(path: Path, hints: list[str]) -> pd.DataFrame:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. {_SAVE_AS}") from error
    _check_rows(path, text.count("\n"))
    declared = re.match(r'"?sep=([,;\t|])', text)
    # The separator is the one under which the header appears, so no cell's content can sway it.
    found = {}
    for separator in declared[1] if declared else ",;\t":
        with suppress(csv.Error):
            if header := _find_header(_split(text, separator, strict=False), hints):
                found[separator] = header
    if not found:
        raise _no_header(path, hints, text[:1000].splitlines())
    separator = min(found, key=lambda each: (found[each][0], -len(found[each][1])))
    start, names = found[separator]
    width = max(place for place, name in enumerate(names, 1) if name)
    rows = {}
    number = 0
    try:
        for number, row in enumerate(_split(text, separator, strict=True), 1):
            if number <= start or not any(row):
                continue
            if len(row) < width or (len(row) > len(names) and any(row[width:])):
                raise UserError(
                    f"{path}, row {number} has {len(row)} cells, but the header has {width}. "
                    f"Give it one for each column, with quotes around any that holds {separator!r}."
                )
            rows[number] = row
    except csv.Error as error:
        raise UserError(f"{path}, row {number + 1}: {error}. Check its quotes.") from error
    return _frame(path, names, rows)


def _split(text: str, separator: str, *, strict: bool) -> Iterator[_Row]:
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict
    )
    return ([cell.strip() for cell in row] for row in reader)


def _read_workbook(path: Path, hints: list[str]) -> pd.DataFrame:
    import openpyxl  # Slow to import, and most runs read no workbook.

    try:
        with zipfile.ZipFile(path) as parts:
            _check_size(path, sum(part.file_size for part in parts.infolist()))
        with (
            warnings.catch_warnings(action="ignore"),  # of styles and extensions that it skips
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            found = {sheet: at for sheet in sheets if (at := _find_header(_cells(sheet), hints))}
            if not found:
                first = (row for sheet in sheets for row in islice(_cells(sheet), HEADER_WITHIN))
                raise _no_header(path, hints, (", ".join(filter(None, row)) for row in first))
            if len(found) > 1:
                raise UserError(
                    f"{path} has several sheets that could be the table: "
                    f"{some(sheet.title for sheet in found)}. Hide all but one, or save it alone."
                )
            [(sheet, (start, names))] = found.items()
            rows = {}
            for number, row in enumerate(_cells(sheet), 1):
                _check_rows(path, number)
                if number > start and any(row):
                    rows[number] = row + [""] * (len(names) - len(row))
            # Only openpyxl's far hungrier editing mode tells of merged cells and of formulas.
            with sheet._get_source() as source:
                xml = source.read().decode()
            _check_calculated(path, xml)
            _fill_merged(xml, rows)
    except (
        zipfile.BadZipFile,
        zlib.error,
        LookupError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        raise UserError(
            f"{path} is damaged, protected by a password or not an xlsx workbook. {_SAVE_AS}"
        ) from error
    return _frame(path, names, rows)


def _cells(sheet: Any) -> Iterator[_Row]:
    sheet.reset_dimensions()  # Some programs state a wrong size, which would cut rows off.
    return ([_as_shown(cell) for cell in row[: MAX_COLUMNS + 1]] for row in sheet.iter_rows())


def _as_shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if type(value) in (int, float) and float(value).is_integer():
        # A format such as 000 is how a spreadsheet keeps the zeros of 007.
        digits = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
        return str(int(value)).zfill(digits)
    return str(value).strip()


def _check_calculated(path: Path, xml: str) -> None:
    """Programs write formulas without their results, which would read as blank."""
    if cell := re.search(r'<c r="(\w+)"(?: s="\d+")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>', xml):
        raise UserError(
            f"{path}, cell {cell[1]} holds a formula with no result. "
            "Open the file in a spreadsheet and save it again."
        )


def _fill_merged(xml: str, rows: dict[int, _Row]) -> None:
    """A patient in a cell merged down three rows is the patient of all three."""
    from openpyxl.utils import range_boundaries

    for cells in re.findall(r'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', xml):
        column, top, _, bottom = range_boundaries(cells)
        for number in range(top + 1, min(bottom, MAX_ROWS) + 1):
            if column <= min(len(rows.get(top, ())), len(rows.get(number, ()))):
                rows[number][column - 1] = rows[top][column - 1]


def _find_header(rows: Iterable[_Row], hints: list[str]) -> tuple[int, _Row] | None:
    for number, row in enumerate(islice(rows, HEADER_WITHIN), 1):
        names = [column_name(cell) for cell in row]
        if any(name and name in hints for name in names):
            return number, names
    return None


def _no_header(path: Path, hints: list[str], lines: Iterable[str]) -> UserError:
    first = next((line for line in lines if line.strip()), None)
    if first is None:
        return UserError(f"{path} is empty.")
    return NoHeaderError(
        f"{path} needs a header, within its first {HEADER_WITHIN} rows, with a column such as "
        f"{' or '.join(hints[:3])}. It starts with {first[:200]!r}."
    )


def _frame(path: Path, names: _Row, rows: dict[int, _Row]) -> pd.DataFrame:
    if any(names[MAX_COLUMNS:]):
        raise UserError(f"{path} has more than {MAX_COLUMNS} columns. Remove those not needed.")
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise UserError(f"{path} has more than one column named {some(twice)}. Rename all but one.")
    columns = {name: [row[at] for row in rows.values()] for at, name in enumerate(names) if name}
    return pd.DataFrame(columns, index=pd.Index(list(rows), dtype="int64", name="row"), dtype=str)


def _check_size(path: Path, size: int) -> None:
    if size > MAX_MEGABYTES * 10**6:
        raise UserError(f"{path} holds more than {MAX_MEGABYTES} MB. Remove unneeded columns.")


def _check_rows(path: Path, count: int) -> None:
    if count > MAX_ROWS:
        raise UserError(f"{path} has more than {MAX_ROWS:,} rows. Keep only those needed.")
