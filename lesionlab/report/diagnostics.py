"""A closer look at one method's runs: curves, calibration, confusion and subgroups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lesionlab.results.curves import curves_on
from lesionlab.results.intervals import Estimate, estimate, groups_of, mean_of
from lightning_modules.components.metrics import Floats

GRID = np.linspace(0, 1, 201)
_AGES = {"under 40": (0, 40), "40-54": (40, 55), "55-69": (55, 70), "70 and over": (70, np.inf)}
_MOST_VALUES = 10  # a free-text column has no end of them
_BINS = 5


@dataclass(frozen=True)
class Curves:
    """Means over runs, along `GRID`."""

    sensitivity: Floats  # at each false-positive rate
    precision: Floats  # at each recall
    calibration: Floats  # (bins, 4): predicted share of melanomas, observed share, its interval


def curves(runs: Sequence[pd.DataFrame]) -> Curves | None:
    defined = [run for run in runs if run["label"].nunique() == 2]
    if not defined:
        return None
    sensitivity, precision = np.mean([curves_on(GRID, run) for run in defined], axis=0)
    return Curves(sensitivity, precision, _calibration(pd.concat(defined, ignore_index=True)))


def confusion(runs: Sequence[pd.DataFrame]) -> dict[str, float]:
    """Mean counts at probability 0.5, with sensitivity and specificity."""
    among = groups_of(runs)
    row: dict[str, float] = {}
    for label, rate, right, wrong in (
        (1, "sensitivity", "true_positives", "false_negatives"),
        (0, "specificity", "true_negatives", "false_positives"),
    ):
        parts = [run[run["label"] == label] for run in runs]
        is_right = (pd.concat(parts)["logit"] > 0) == label
        row |= {right: is_right.sum() / len(runs), wrong: (~is_right).sum() / len(runs)}
        within_class = _accuracy(mean_of([estimate(part, among) for part in parts]))
        row |= zip((rate, f"{rate}_low", f"{rate}_high"), within_class, strict=True)
    return row


def subgroups(runs: Sequence[pd.DataFrame]) -> Iterator[tuple[str, str, list[pd.DataFrame]]]:
    """Each known age band, sex and site, with every run's rows for it."""
    scores = [run[["group", "label", "logit"]] for run in runs]
    ages = [run["age"].to_numpy() for run in runs]
    masks = {
        ("age", band): [(age >= low) & (age < high) for age in ages]
        for band, (low, high) in _AGES.items()
    }
    for column in ("sex", "site"):
        values = [run[column].to_numpy() for run in runs]
        commonest = pd.Series(np.concatenate(values)).value_counts().drop("", errors="ignore")
        for name in sorted(commonest.index[:_MOST_VALUES]):
            masks[column, name] = [known == name for known in values]
    for (column, name), chosen in masks.items():
        if any(mask.any() for mask in chosen):
            yield column, name, [run[mask] for run, mask in zip(scores, chosen, strict=True)]


def _calibration(pooled: pd.DataFrame) -> Floats:
    """Bins of equal size, since few images are given a high probability."""
    logits = pooled["logit"].to_numpy()
    bins = np.searchsorted(np.quantile(logits, np.arange(1, _BINS) / _BINS), logits)
    rows = []
    for _, part in pooled.groupby(bins):
        predicted = np.exp(-np.logaddexp(0, -part["logit"])).mean()
        # The share of melanomas is the accuracy of calling every image one.
        rows.append([predicted, *_accuracy(estimate(part.assign(logit=1)))])
    return np.array(rows)


def _accuracy(scores: Estimate) -> list[float]:
    return [value for name, value in scores.columns().items() if name.startswith("accuracy")]
