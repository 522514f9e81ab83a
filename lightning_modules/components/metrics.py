"""ROC AUC, PR AUC and accuracy of raw logits. Training, results and reports all use these.

Logits are never passed through a sigmoid, which would turn large ones into ties.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

METRICS = ("roc_auc", "pr_auc", "accuracy")
Floats = NDArray[np.float64]


def metrics(logits: ArrayLike, labels: ArrayLike) -> dict[str, float]:
    """Each metric of one set of images. The two areas are NaN unless both classes are there."""
    once = np.ones((1, np.size(labels)))
    return {name: float(x[0]) for name, x in weighted_metrics(logits, labels, once).items()}


def weighted_metrics(logits: ArrayLike, labels: ArrayLike, weights: Floats) -> dict[str, Floats]:
    """Each metric for each row of `weights` (draws, images), which counts every image's copies.

    PR AUC is step-wise average precision, and accuracy is at probability 0.5.
    """
    scores, truth = np.asarray(logits, np.float64), np.asarray(labels, np.float64)
    if not np.isfinite(scores).all():
        raise FloatingPointError("The model gave scores that are not finite numbers.")
    if not scores.size:
        return {name: np.full(len(weights), np.nan) for name in METRICS}
    order = np.argsort(-scores, kind="stable")
    scores, truth, weights = scores[order], truth[order], weights[:, order]
    thresholds = np.flatnonzero(np.r_[scores[1:] != scores[:-1], True])
    found = np.cumsum(weights * truth, axis=1)[:, thresholds]
    false = np.cumsum(weights * (1 - truth), axis=1)[:, thresholds]
    new_found, new_false = np.diff(found, prepend=0), np.diff(false, prepend=0)
    positives, negatives = found[:, -1], false[:, -1]
    pairs = np.where(positives * negatives > 0, positives * negatives, np.nan)
    precision = found / np.maximum(found + false, np.finfo(float).tiny)
    return {
        "roc_auc": (new_false * (found - new_found / 2)).sum(axis=1) / pairs,
        "pr_auc": (new_found * precision).sum(axis=1) * negatives / pairs,
        "accuracy": (weights * ((scores > 0) == truth)).sum(axis=1) / weights.sum(axis=1),
    }
