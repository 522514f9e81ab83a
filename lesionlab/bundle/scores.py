"""The table of scores that prediction gives, and the command that saves it."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

import lesionlab
from datamodules.errors import UserError
from datamodules.spreadsheet import write_csv
from lesionlab import console
from lesionlab.bundle.decision import DISCLAIMER, Decision, read_decision
from lesionlab.bundle.inputs import image_files

COLUMNS = ["path", "probability", "decision", "error", "logit", "synthetic"]


def scores_table(images: list[str], outcomes: list[float | str], rule: Decision) -> pd.DataFrame:
    """`outcomes` has each image's logit, or why it has none."""
    logits = np.array([np.nan if isinstance(x, str) else x for x in outcomes], np.float64)
    errors = [x if isinstance(x, str) else "" for x in outcomes]
    decisions = pd.Series(logits >= rule.threshold, dtype="Int64").mask(np.isnan(logits))
    columns = [_text(images), rule.probability(logits), decisions, _text(errors), logits]
    return pd.DataFrame(dict(zip(COLUMNS, [*columns, rule.synthetic], strict=True)))


def save_scores(
    model_dir: Path, paths: Sequence[Path], out: Path, masks: Path | None, *, fast: bool
) -> None:
    warnings, images = read_decision(model_dir).warnings, image_files(paths)
    _check(out, images)
    for warning in warnings:
        console.say(warning, "yellow")
    model = lesionlab.load(model_dir, fast=fast)
    if fast and model.precision.itemsize == 4:
        console.say("--fast changes nothing for this model on this hardware: scoring in fp32.")
    table = model.predict(images, masks, console.track)
    write_csv(table, out)
    errors = table.loc[table["error"] != "", "error"]
    if len(errors) == len(table):
        raise UserError(f"No image could be scored; {out} says why for each. {errors.iloc[0]}")
    console.say(
        f"Scored {len(table) - len(errors):,} of {len(table):,} images and flagged "
        f"{table['decision'].sum():,}. Saved in {out}. {DISCLAIMER}"
    )
    if len(errors):
        console.say(f"{len(errors):,} failed; see the error column. {errors.iloc[0]}", "yellow")


def _check(out: Path, images: list[str]) -> None:
    """Refuse now what would fail, or do harm, after the scoring."""
    if out.exists() and not _is_replaceable(out, images):
        raise UserError(
            f"{out} exists, and predict replaces only its own earlier output. Choose another --out."
        )
    folder = next(filter(Path.exists, out.absolute().parents))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise UserError(f"Cannot write in {folder}. Choose another --out.")


def _is_replaceable(out: Path, images: list[str]) -> bool:
    given = filter(os.path.exists, images)
    if out.is_symlink() or not out.is_file() or any(map(out.samefile, given)):
        return False
    with out.open("rb") as stream:
        return stream.readline(1000) in (b"", f"{','.join(COLUMNS)}\n".encode())


def _text(cells: list[str]) -> pd.Series:
    """A file's name need not be valid UTF-8."""
    return pd.Series([x.encode(errors="backslashreplace").decode() for x in cells], dtype=str)
