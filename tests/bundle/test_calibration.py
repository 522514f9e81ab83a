from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from sklearn.linear_model import LogisticRegression

from lesionlab.bundle.calibration import calibrate, lower_bound, platt, threshold


def test_platt_scaling_is_a_logistic_regression_on_softened_targets():
    rng = np.random.default_rng(0)
    labels = (rng.random(200) < 0.2).astype(float)
    logits = 7 * labels + rng.normal(30, 5, 200)
    count = labels.sum()
    soft = np.where(labels, (count + 1) / (count + 2), 1 / (200 - count + 2))
    fit = LogisticRegression(C=1e12, tol=1e-10, max_iter=1000).fit(
        np.r_[logits, logits][:, None], np.repeat([1, 0], 200), np.r_[soft, 1 - soft]
    )
    assert platt(logits, labels) == pytest.approx((fit.coef_.item(), fit.intercept_.item()), 1e-3)


def test_two_separable_images_get_a_third_and_two_thirds():
    slope, intercept = platt(np.array([-400.0, 900]), np.array([0.0, 1]))
    assert slope * np.array([-400, 900]) + intercept == pytest.approx(np.log([0.5, 2]), abs=1e-4)


@pytest.mark.parametrize("logits", [[3.0, 2, 1, 0], [5.0, 5, 5, 5]])
def test_a_useless_model_keeps_its_ranking_and_gets_the_base_rate(logits):
    slope, intercept = platt(np.array(logits), np.array([0.0, 0, 1, 1]))
    assert slope > 0
    assert slope * np.array(logits) + intercept == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize(("asked", "cut"), [(0.5, 50.5), (0.07, 93.5), (0.9, 10.5), (0.999, -1)])
def test_the_threshold_is_the_highest_that_reaches_the_sensitivity(asked, cut):
    assert threshold(np.r_[1:101, -3.0], np.r_[np.ones(100), 0], asked) == cut


def test_tied_scores_lie_clear_of_the_threshold():
    assert threshold(np.array([1.0, 1, 1]), np.array([1.0, 1, 0]), 0.9) == pytest.approx(0.999)


def test_the_lower_bound_is_exact():
    assert lower_bound(6, 6) == pytest.approx(0.05 ** (1 / 6))
    assert binom.sf(26, 30, lower_bound(27, 30)) == pytest.approx(0.05)
    assert lower_bound(0, 3) == 0


def scored(folder, target=None, **splits):
    """A job with an evaluation for each split's (group, label, logit) rows."""
    for split, rows in splits.items():
        (folder / split).mkdir()
        table = pd.DataFrame(rows, columns=["group", "label", "logit"])
        table.to_csv(folder / split / "predictions.csv", index=False)
    evaluations = [
        SimpleNamespace(split=x, domain=f"{x}land", predictions=f"{x}/predictions.csv")
        for x in splits
    ]
    return SimpleNamespace(target=target, evaluations=evaluations)


VAL = [("a", 0, 0), ("b", 1, 2)]
OWN = [("c", 0, 10), ("d", 1, 12)]


def test_out_of_fold_scores_come_first_then_own_labels_then_validation(tmp_path):
    job = scored(tmp_path, "cvland", val=VAL, cv=OWN, test=[("t", 1, -50), ("u", 0, 50)])
    own = calibrate(tmp_path, job, 0.9)
    assert own.threshold == 11
    assert "source" not in " ".join(own.warnings)
    (tmp_path / "cv/calibration.csv").write_text("group,label,logit\nc,0,20\nd,1,22\n")
    assert calibrate(tmp_path, job, 0.9).threshold == 21
    (tmp_path / "cv/calibration.csv").write_text("group,label,logit\nc,0,20\n")
    source = calibrate(tmp_path, job, 0.9)
    assert source.threshold == 1
    assert "from the source, valland, and not from the target, cvland" in " ".join(source.warnings)


def test_images_that_are_tested_on_calibrate_nothing(tmp_path):
    fit = calibrate(tmp_path, scored(tmp_path, cv=OWN, test=OWN, pool=VAL), 0.9)
    assert (fit.slope, fit.intercept, fit.threshold, fit.sensitivity) == (1, 0, 0, None)
    assert "NOT CALIBRATED" in fit.warnings[0]


@pytest.mark.parametrize(("patients", "bound"), [(6, "60.7%"), (28, "89.9%"), (29, None)])
def test_too_few_melanomas_are_counted_by_patient(tmp_path, patients, bound):
    rows = [(f"p{n % patients}", 1, 5) for n in range(60)] + VAL[:1]
    warnings = calibrate(tmp_path, scored(tmp_path, val=rows), 0.9).warnings
    assert len(warnings) == bool(bound)
    assert all("at least 29" in text and f"only {bound}" in text for text in warnings)
