"""95% intervals from a bootstrap that draws whole groups, such as a patient's images.

The draws depend only on the names of the groups. So two models scored on the same images see the
same draws, and their difference or mean can be taken draw by draw.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lightning_modules.components.metrics import METRICS, Floats, metrics, weighted_metrics

DRAWS = 1000
_BLOCK = 50_000  # groups times draws handled at once, which bounds the memory


@dataclass(frozen=True)
class Estimate:
    """Each of `METRICS`: `values` (metrics,) and `draws` (DRAWS, metrics). NaN is undefined."""

    values: Floats
    draws: Floats

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.values - other.values, self.draws - other.draws)

    def columns(self) -> dict[str, float]:
        """`roc_auc`, `roc_auc_low`, `roc_auc_high`, and the same for the other metrics."""
        row: dict[str, float] = {}
        for name, value, draws in zip(METRICS, self.values, self.draws.T, strict=True):
            defined = draws[~np.isnan(draws)]
            low, high = np.quantile(defined, (0.025, 0.975)) if defined.size else (np.nan, np.nan)
            row |= {name: float(value), f"{name}_low": float(low), f"{name}_high": float(high)}
        return row


def estimate(predictions: pd.DataFrame, among: pd.Index | None = None) -> Estimate:
    """Bootstrap a table with the columns `group`, `label` and `logit`.

    Tables that cover different groups get matching draws if all are given `among=groups_of(all)`.
    """
    logits, labels = predictions["logit"].to_numpy(float), predictions["label"].to_numpy(float)
    values = np.array(list(metrics(logits, labels).values()))
    names = groups_of([predictions]) if among is None else among
    draws = np.full((DRAWS, len(METRICS)), np.nan)
    if len(names) < 2 or predictions.empty:
        return Estimate(values, draws)

    # Images that no metric can tell apart share a column, which is several times faster.
    kinds = 2 * _coarse(logits, labels) + labels.astype(int)
    order = np.argsort(kinds)
    kinds, starts = np.unique(kinds[order], return_index=True)
    groups = names.get_indexer(predictions["group"])[order]
    step = max(1, _BLOCK // len(names))
    for first in range(0, DRAWS, step):
        copies = _copies(len(names), first, min(step, DRAWS - first))
        weights = np.add.reduceat(copies.take(groups, axis=1), starts, axis=1)
        with np.errstate(invalid="ignore"):  # a draw from `among` may miss all of these images
            drawn = weighted_metrics(kinds // 2, kinds % 2, weights)
        draws[first : first + step] = np.column_stack([drawn[name] for name in METRICS])
    return Estimate(values, draws)


def difference(ours: pd.DataFrame, theirs: pd.DataFrame, among: pd.Index | None = None) -> Estimate:
    """`ours` minus `theirs`, on the images that both have."""
    ours, theirs = shared([ours, theirs])
    return estimate(ours, among) - estimate(theirs, among)


def mean_of(runs: Sequence[Estimate]) -> Estimate:
    """The mean of the runs where a metric is defined. Each draw also resamples the runs."""
    values = np.stack([run.values for run in runs])
    draws = np.stack([run.draws for run in runs])
    picked = np.random.default_rng(0).integers(len(runs), size=(len(runs), DRAWS))
    return Estimate(_defined_mean(values), _defined_mean(draws[picked, np.arange(DRAWS)]))


def groups_of(tables: Sequence[pd.DataFrame]) -> pd.Index:
    return pd.Index(sorted({name for table in tables for name in table["group"].tolist()}))


def shared(tables: Sequence[pd.DataFrame]) -> list[pd.DataFrame]:
    """The rows of the images that all have and label alike, in one order and one grouping."""
    labelled = (set(zip(t["image_id"].tolist(), t["label"].tolist(), strict=True)) for t in tables)
    ids = sorted(image for image, _ in set.intersection(*labelled))
    kept = [table.iloc[pd.Index(table["image_id"]).get_indexer(ids)] for table in tables]
    return [table.assign(group=kept[0]["group"].array).reset_index(drop=True) for table in kept]


def _coarse(logits: Floats, labels: Floats) -> NDArray[np.intp]:
    """Whole-number logits that keep each image's order relative to every positive, and to 0."""
    cuts = np.unique(np.r_[logits[labels == 1], 0])
    scores = np.r_[logits, 0]
    ranks = np.add(cuts.searchsorted(scores, "left"), cuts.searchsorted(scores, "right"))
    return np.asarray(ranks[:-1] - ranks[-1])


@lru_cache(maxsize=256)
def _copies(groups: int, first: int, draws: int) -> Floats:
    """How often each group comes up in each of these draws: (draws, groups)."""
    picked = np.random.default_rng([groups, first]).integers(groups, size=(draws, groups))
    picked += groups * np.arange(draws)[:, None]
    return np.bincount(picked.ravel(), minlength=picked.size).reshape(draws, groups).astype(float)


def _defined_mean(stack: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(stack, axis=0) / (~np.isnan(stack)).sum(axis=0))
