"""A calibration and a threshold, from scores of images that are neither learnt nor tested on."""

from dataclasses import dataclass
from math import ceil, log
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import binomtest

from lesionlab.model_files import CALIBRATION
from lesionlab.results.records import Evaluation, Result, read_predictions
from lightning_modules.components.metrics import Floats, metrics

CONFIDENCE = 0.95
LEAST_SLOPE = 0.01  # for each standard deviation of the logits
NOISE = 1e-3  # logits this close may swap places on another machine
UNCALIBRATED = (
    "NOT CALIBRATED: this model has no validation or out-of-fold scores with both classes. Its "
    "probability is the plain sigmoid of its logit, and its threshold of 0.5 aims at no "
    "sensitivity. Run again with both classes labelled and val in score=."
)


@dataclass(frozen=True)
class Calibration:
    """The defaults leave a model as it is."""

    slope: float = 1.0
    intercept: float = 0.0
    threshold: float = 0.0
    sensitivity: float | None = None
    facts: tuple[str, ...] = ()
    warnings: tuple[str, ...] = (UNCALIBRATED,)


def calibrate(runs_dir: Path, job: Result | None, sensitivity: float) -> Calibration:
    found = _held_out(runs_dir, job) if job else None
    if not (job and found):
        return Calibration()
    evaluation, rows = found
    logits, labels = rows["logit"].to_numpy(), rows["label"].to_numpy()
    cut = threshold(logits, labels, sensitivity)
    positive, flagged = labels == 1, logits >= cut
    # A patient's images are not independent evidence, so the bound counts groups.
    groups = rows[positive].groupby("group")["logit"].min() >= cut
    bound = lower_bound(int(groups.sum()), len(groups))
    supported = f"a sensitivity of at least {bound:.1%} (exact one-sided {CONFIDENCE:.0%} bound)"
    kind = "validation set" if evaluation.split == "val" else "own labels, held out of training"
    facts = (
        f"Calibrated on {evaluation.domain}'s {kind}: {len(rows):,} images, of which "
        f"{positive.sum():,} are melanomas from {len(groups):,} patients or lesions.",
        f"There, the threshold for {sensitivity * 100:g}% sensitivity flags "
        f"{flagged[positive].sum():,} of the melanomas and {flagged[~positive].sum():,} of the "
        f"{(~positive).sum():,} benign images. That supports {supported}.",
    )
    warnings = []
    needed = ceil(log(1 - CONFIDENCE) / log(sensitivity))
    if len(groups) < needed:
        warnings.append(
            f"TOO FEW MELANOMAS to support {sensitivity * 100:g}% sensitivity: that takes at least "
            f"{needed:,} patients or lesions, and the {len(groups):,} here support only "
            f"{bound:.1%} (exact one-sided {CONFIDENCE:.0%} lower bound). Label more."
        )
    if job.target not in (None, evaluation.domain):
        warnings.append(
            f"The calibration and threshold come from the source, {evaluation.domain}, and not "
            f"from the target, {job.target}. They may not hold for the target's images."
        )
    if (area := metrics(logits, labels)["roc_auc"]) <= 0.5:
        warnings.append(
            f"The model is no better than chance where it was calibrated (ROC AUC {area:.2f})."
        )
    return Calibration(*platt(logits, labels), cut, sensitivity, facts, tuple(warnings))


def platt(logits: Floats, labels: Floats) -> tuple[float, float]:
    """The slope and intercept of Platt scaling.

    His softened targets keep both finite on separable data. The slope stays positive, so the
    probabilities rank images as the logits do.
    """
    positives, negatives = labels.sum(), (1 - labels).sum()
    targets = np.where(labels == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    centre, spread = logits.mean(), max(logits.std(), NOISE)
    design = np.column_stack([(logits - centre) / spread, np.ones(len(logits))])

    def loss(line: Floats) -> tuple[float, Floats]:
        z = design @ line
        return (np.logaddexp(0, z) - targets * z).sum(), design.T @ (expit(z) - targets)

    bounds = [(LEAST_SLOPE, None), (None, None)]
    slope, intercept = minimize(loss, [LEAST_SLOPE, 0], jac=True, bounds=bounds, tol=1e-12).x
    return float(slope / spread), float(intercept - slope * centre / spread)


def threshold(logits: Floats, labels: Floats, sensitivity: float) -> float:
    """Halfway between the last melanoma that must be flagged and the next lower score."""
    melanomas = np.sort(logits[labels == 1])[::-1]
    shares = np.arange(1, len(melanomas) + 1) / len(melanomas)
    last = melanomas[shares >= sensitivity][0]
    lower = logits[logits < last]
    return float((last + (lower.max() if lower.size else last - 2 * NOISE)) / 2)


def lower_bound(found: int, melanomas: int) -> float:
    """Clopper and Pearson's one-sided bound on a sensitivity."""
    return float(binomtest(found, melanomas, alternative="greater").proportion_ci(CONFIDENCE).low)


def _held_out(runs_dir: Path, job: Result) -> tuple[Evaluation, pd.DataFrame] | None:
    """The clinic's own labels if they have both classes, else the source's validation set."""
    tests = (runs_dir / x.predictions for x in job.evaluations if x.split == "test")
    # The transductive protocol tests on the pool as well.
    tested = {group for file in tests for group in read_predictions(file)["group"]}
    for evaluation in (x for split in ("cv", "val") for x in job.evaluations if x.split == split):
        file = runs_dir / evaluation.predictions
        out_of_fold = file.with_name(CALIBRATION)
        rows = read_predictions(out_of_fold if out_of_fold.exists() else file)
        rows = rows[~rows["group"].isin(tested)]
        if rows["label"].nunique() == 2:
            return evaluation, rows
    return None
