"""Splits, label subsets and folds. All are drawn by hashing, so row order never matters."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from datamodules.errors import UserError

SOURCE_TEST, SOURCE_VAL, TARGET_TEST = 0.2, 0.1, 0.5


def draw(names: Iterable[str], seed: int, purpose: str) -> NDArray[np.float64]:
    """A number in [0, 1) for each name, which depends on no other name."""
    salt = f"{purpose}:{seed}:"
    hashes = b"".join(hashlib.sha256((salt + name).encode()).digest()[:4] for name in names)
    return np.frombuffer(hashes, ">u4").astype(np.float64) / 2**32


def source_split(rows: pd.DataFrame, seed: int, *, hold_out: bool = True) -> pd.Series:
    """ "train", "val" or "test" for each row. Parts that the data prescribes are kept.

    With `hold_out`, a part that it does not prescribe is drawn from the other rows.
    """
    given = _given(rows)
    share = draw(rows["group"].tolist(), seed, "split")
    drawn = np.full(len(rows), "train", dtype=object)
    if hold_out and not (given == "val").any():
        drawn[(share >= SOURCE_TEST) & (share < SOURCE_TEST + SOURCE_VAL)] = "val"
        given = given.mask((given == "train") & (drawn == "val"), "val")
    if hold_out and not (given == "test").any():
        drawn[share < SOURCE_TEST] = "test"
    return given.where(given != "", drawn)


def target_split(rows: pd.DataFrame, seed: int) -> pd.Series:
    """ "pool" or "test" for each row: halves, unless the data prescribes its test part."""
    given = _given(rows)
    test = given == "test"
    if not test.any():
        test = (given == "") & (draw(rows["group"].tolist(), seed, "split") < TARGET_TEST)
    return test.map({True: "test", False: "pool"})


def _given(rows: pd.DataFrame) -> pd.Series:
    """The prescribed split, which blank rows share with their group. "" where there is none."""
    split = rows["split"]
    for part in ("test", "val", "train"):
        related = rows["group"].isin(rows.loc[rows["split"] == part, "group"])
        split = split.mask((split == "") & related, part)
    return split


def label_subset(rows: pd.DataFrame, fraction: float, seed: int) -> pd.DataFrame:
    """A stratified share of labelled rows. At one seed, a smaller share is within a larger one."""
    positive = (rows["label"] == 1).to_numpy()
    total = round(fraction * len(rows))
    if rows.empty:
        raise UserError(
            "No labelled image is left for training. Give some the split train, or a blank one."
        )
    if positive.all() or not positive.any():
        raise UserError(
            f"Training needs both classes, but has {positive.sum()} melanomas and "
            f"{(~positive).sum()} benign images. Label some of the missing class."
        )
    if total < 2:
        raise UserError(
            f"label_fraction={fraction} keeps {total} of {len(rows)} labelled images, too few "
            f"for both classes. Use {2 / len(rows):.2g} or more."
        )
    positives = min(max(round(total * positive.mean()), 1), total - 1)
    order = np.argsort(draw(rows["group"].tolist(), seed, "labels"), kind="stable")
    kept = [*order[positive[order]][:positives], *order[~positive[order]][: total - positives]]
    return rows.iloc[np.sort(kept)]


def folds(rows: pd.DataFrame, count: int, repeats: int, seed: int) -> list[frozenset[str]]:
    """The groups that each fold of a repeated stratified cross-validation holds out.

    There are fewer folds if a class has fewer groups than `count`, and none if it has under two.
    """
    share = rows.groupby("group")["label"].mean()
    count = min(count, int((share > 0).sum()), int((share < 1).sum()))
    # Groups with both classes are dealt between the others, so that either class is spread out.
    kind = np.ceil(share.to_numpy()) + np.floor(share.to_numpy())
    held: list[frozenset[str]] = []
    for repeat in range(repeats if count > 1 else 0):
        chance = draw(share.index, seed, f"folds {repeat}")
        dealt = share.index[np.lexsort((chance, kind))]
        held += [frozenset(dealt[fold::count]) for fold in range(count)]
    return held
