"""What a model and its ancestors were trained on, kept as hashes so that no id travels with it."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from datamodules.identity import marks
from lesionlab.model_files import SEEN, damaged

# How a stage uses the rows of each role.
USES = {
    "unlabelled": "unlabelled",
    "labelled": "labelled",
    "answered": "labelled",
    "validation": "validation",
}
Hashes = NDArray[np.int64]


def record_seen(folder: Path, parent: Path | None, rows: Mapping[str, pd.DataFrame]) -> None:
    seen = _read(parent) if parent else dict.fromkeys(USES.values(), np.empty(0, np.int64))
    for role in rows.keys() & USES.keys():
        seen[USES[role]] = np.union1d(seen[USES[role]], _hashes(rows[role])[0])
    (folder / SEEN).write_bytes(save(seen))


def was_seen(folder: Path, rows: pd.DataFrame, uses: Iterable[str]) -> pd.Series:
    """Whether the model met each row's image, or another of its group, in one of these ways."""
    seen = _read(folder)
    hashes, owners = _hashes(rows)
    met = np.isin(hashes, np.concatenate([seen[use] for use in uses]))
    return rows["group"].isin(rows["group"].iloc[owners[met]])


def _hashes(rows: pd.DataFrame) -> tuple[Hashes, Hashes]:
    """The hashes of all rows' marks, and the row of each."""
    marked = [[*row, group] for row, group in zip(marks(rows), rows["group"].tolist(), strict=True)]
    joined = b"".join(hashlib.sha256(mark.encode()).digest()[:8] for row in marked for mark in row)
    owners = np.repeat(np.arange(len(marked)), [len(row) for row in marked])
    return np.frombuffer(joined, "<i8"), owners


def _read(folder: Path) -> dict[str, Hashes]:
    try:
        return load_file(folder / SEEN)
    except (SafetensorError, FileNotFoundError) as error:
        raise damaged(folder / SEEN) from error
