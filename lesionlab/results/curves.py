"""ROC and precision-recall curves on a fixed grid, so that runs can be averaged."""

import numpy as np
import pandas as pd

from lightning_modules.components.metrics import Floats


def curves_on(grid: Floats, predictions: pd.DataFrame) -> tuple[Floats, Floats]:
    """The sensitivity at each false-positive rate, and the precision at each recall."""
    tied = predictions.groupby("logit")["label"].agg(["sum", "size"]).to_numpy()[::-1]
    found, called = np.cumsum(tied, axis=0).T
    recall, false = found / found[-1], called - found
    sensitivity = np.interp(grid, np.r_[0, false / false[-1]], np.r_[0, recall])
    # Steps, whose area is the average precision. A straight line would overstate it.
    return sensitivity, (found / called)[np.searchsorted(recall, np.maximum(grid - 1e-12, 1e-12))]
