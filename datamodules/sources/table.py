"""A clinic's own images: a table, an ISIC Archive export or a folder. See docs/tables.md."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from datamodules.errors import UserError, some
from datamodules.manifest import Reading, manifest
from datamodules.sources import archive, lesions
from datamodules.sources import domains as public_domains
from datamodules.sources.columns import SPLITS, Columns, interpret, load
from datamodules.sources.files import EXTENSIONS, Files
from datamodules.sources.labels import Words, plain, read_labels, vocabulary
from datamodules.sources.locate import Locator
from datamodules.sources.sheet import SUFFIXES, NoHeaderError, read_sheet


def read(
    *,
    required: Sequence[str],
    optional: Sequence[str],
    path: str | Path,
    domain: str,
    images: str | Path | None = None,
    columns: Columns | None = None,
    positive: Words = None,
    negative: Words = None,
    ignore: Words = None,
    domains: Mapping[str, object] | None = None,
    **public: Any,
) -> Reading:
    """All the user's images, and those of the public `domains` that are asked for.

    `public` holds the other arguments of `datamodules.sources.domains.read`.
    """
    # Hydra parses a name such as 2024 as a number.
    domain, required, optional = str(domain), [*map(str, required)], [*map(str, optional)]
    wanted, columns, domains = [*required, *optional], columns or {}, domains or {}
    start = _existing(path, "path")
    extra = None if images is None else _scan(_existing(images, "images"))
    labels = vocabulary(positive, negative, ignore)
    table = start / archive.TABLE if _holds_export(start) else start
    if table.is_dir():
        own = _from_folder(_scan(table), extra, labels, columns.get("label") is not False)
    else:
        sheet = load(table, columns)
        if (positive, negative, ignore) != (None, None, None):
            _check_export_has_labels(sheet.columns, columns)
        own = _from_table(interpret(sheet, table, columns, labels), table, extra)
    rows, notes = own.rows, list(own.notes)

    unlisted = _unlisted(extra, rows) if extra else rows[:0]
    if rows.empty and unlisted.empty:
        raise UserError(f"{table} lists no images. Add a row for each below the header.")
    named = sorted(set(rows["domain"].replace("", domain)))
    home = domain
    if named and domain not in named:
        # With data.images, the default name may be meant for the unlisted images alone.
        meant_apart = not unlisted.empty and not set(named).isdisjoint(required)
        if domain in required and not meant_apart:
            if len(named) > 1 or named[0] in wanted:
                raise UserError(
                    f"No row of {table} is in the domain '{domain}'. Its domains are "
                    f"{some(named, 20)}: set source= and target= to the ones you mean."
                )
            notes.append(f"The one domain of {table.name}, {named[0]}, is read as {domain}.")
            rows = rows.assign(domain=domain)
        elif len(named) == 1 and domain not in wanted:
            home = named[0]
    if not unlisted.empty:
        notes.append(f"{len(unlisted)} unlisted images of {images} join {home}, unlabelled.")
        rows = pd.concat([rows, unlisted], ignore_index=True)
    rows = lesions.qualified(rows.assign(domain=rows["domain"].replace("", home)), domain)

    ours = set(rows["domain"].unique())
    if unknown := [name for name in wanted if name not in {*ours, *domains, domain}]:
        raise UserError(
            f"There is no domain '{unknown[0]}'. Those of {table}: {some(sorted(ours), 20)}. "
            f"Public ones: {', '.join(domains) or 'none'}."
        )
    theirs = domains.keys() - ours
    if theirs.isdisjoint(wanted):
        return Reading(manifest(rows), notes)
    others = public_domains.read(
        required=[name for name in required if name in theirs],
        optional=[name for name in optional if name in theirs],
        domains=domains,
        **public,
    )
    return Reading(manifest(pd.concat([rows, others.rows])), [*notes, *others.notes])


def _existing(typed: str | Path, key: str) -> Path:
    path = Path(str(typed)).expanduser().absolute()
    if not str(typed) or not os.path.exists(path):  # noqa: PTH110 (which never raises)
        raise UserError(f"data.{key} is {typed!s}, but there is nothing at {path}.")
    # One spelling for each folder, so that a file is known again. A linked table stays in place.
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _scan(folder: Path) -> Files:
    files = Files(folder)
    if not files.images:
        kinds = ", ".join(sorted(EXTENSIONS))
        raise UserError(f"{folder} is not a folder that holds images ({kinds}).")
    return files


def _holds_export(folder: Path) -> bool:
    table = folder / archive.TABLE
    try:
        return table.is_file() and archive.is_export(read_sheet(table, ["isic_id"]).columns)
    except NoHeaderError:
        return False


def _check_export_has_labels(names: Collection[str], columns: Columns) -> None:
    if archive.is_export(names) and "label" not in names and not columns.get("label"):
        raise UserError(
            "An ISIC Archive export is labelled from its diagnoses. To use data.positive, "
            "data.negative or data.ignore, name their column with data.columns.label=NAME."
        )


def _from_table(typed: Reading, table: Path, extra: Files | None) -> Reading:
    placed = Locator(extra or Files(table.parent), table.parent).place(typed.rows, table)
    distinct = lesions.without_repeats(placed, table)
    rows = lesions.with_patients(distinct.rows, table)
    lesions.check_labels(rows, table)
    return Reading(rows, [*typed.notes, *distinct.notes])


def _from_folder(
    files: Files, extra: Files | None, labels: Mapping[str, float], labelled: bool
) -> Reading:
    rows = _found(files, skip=())
    if extra and files.folder in extra.folder.parents:
        rows = rows[~rows["path"].str.startswith(f"{extra.folder}/")]
    folders = rows["id"].map(lambda name: name.rpartition("/")[0])
    meanings = {folder: _split_and_class(folder) for folder in folders.unique()}
    rows["split"] = [meanings[folder][0] for folder in folders]
    if labelled:
        classes = pd.Series([meanings[folder][1] for folder in folders], rows["id"], dtype=str)
        try:
            rows["label"] = read_labels(classes, labels, "the folder of").to_numpy()
        except UserError as error:
            raise UserError(
                f"Subfolders of {files.folder} are read as classes. {error} "
                "If they are not classes, set data.columns.label=false."
            ) from error
    tables = sorted(file.name for file in files.folder.iterdir() if file.suffix.lower() in SUFFIXES)
    note = f"Not read: {some(tables)} in {files.folder}. To use a table, set data.path= to it."
    return Reading(rows, [note] if tables else [])


def _split_and_class(folder: str) -> tuple[str, str]:
    """From train/melanoma, melanoma/train, train or melanoma, whatever lies below."""
    parts = folder.split("/")[:2]
    split = next((SPLITS[plain(part)] for part in parts if plain(part) in SPLITS), "")
    return split, next((part for part in parts if plain(part) not in SPLITS), "")


def _unlisted(files: Files, listed: pd.DataFrame) -> pd.DataFrame:
    rows = _found(files, skip={*listed["path"], *listed["mask"]})
    if len(clash := rows.loc[rows["id"].isin(listed["id"]), "id"]):
        raise UserError(
            f"Images in {files.folder} have the names of other, listed images: {some(clash)}. "
            "Rename them, or move them into a subfolder."
        )
    return rows


def _found(files: Files, skip: Collection[str]) -> pd.DataFrame:
    """Unlabelled rows. An id is the path inside the folder, which no other file affects."""
    paths = [path for same in files.images.values() for path in same if path not in skip]
    mask = Locator(files, files.folder).mask if files.masks else lambda _: ""
    ids = [path.removeprefix(str(files.folder)).lstrip("/") for path in paths]
    rows = pd.DataFrame({"id": ids, "path": paths, "mask": map(mask, paths)}, dtype=str)
    return rows.assign(lesion="", patient="", domain="", dataset="own")
