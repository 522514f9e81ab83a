import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from lesionlab.results import intervals
from lesionlab.results.intervals import difference, estimate, groups_of, mean_of


def scored(n=600, skill=1.2, seed=0):
    labels = (np.arange(n) % 5 == 0).astype(float)
    logits = skill * labels - 1 + np.random.default_rng(seed).normal(size=n)
    ids = [f"i{i:06}" for i in range(n)]
    return pd.DataFrame({"image_id": ids, "group": ids, "label": labels, "logit": logits})


def delong(*tables):
    """The normal interval of one ROC AUC, or of the first minus the second."""
    wins = 0
    for sign, table in zip((1, -1), tables, strict=False):
        positive, negative = (table.logit[table.label == y].to_numpy() for y in (1, 0))
        wins = wins + sign * (np.sign(positive[:, None] - negative) + 1) / 2
    error = np.sqrt(sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)))
    return wins.mean() + np.array([-1.96, 1.96]) * error


def bounds(scores):
    return np.array([scores.columns()[f"roc_auc_{end}"] for end in ("low", "high")])


def test_intervals_agree_with_delong_with_one_image_per_group():
    assert bounds(estimate(scored())) == pytest.approx(delong(scored()), abs=0.006)


def test_paired_intervals_agree_with_delong_and_are_narrower_than_unpaired_ones():
    ours = scored()
    theirs = ours.assign(logit=ours.logit + 0.3 * scored(skill=0, seed=1).logit)
    paired = bounds(difference(ours, theirs))
    assert paired == pytest.approx(delong(ours, theirs), abs=0.002)
    assert np.ptp(paired) < np.ptp(bounds(estimate(ours))) / 2


def test_each_draw_scores_as_scikit_learn_does_with_ties_and_zeros():
    table = scored(90).assign(group=lambda t: t.index // 3, logit=lambda t: t.logit.round(1))
    table.loc[:1, "logit"] = 0
    copies = intervals._copies(30, 0, intervals.DRAWS)
    for draw, counted in zip(estimate(table).draws[:10], copies, strict=False):
        drawn = table.loc[table.index.repeat(counted[table.group].astype(int))]
        assert len(drawn) == 90
        areas = [f(drawn.label, drawn.logit) for f in (roc_auc_score, average_precision_score)]
        assert draw == pytest.approx([*areas, ((drawn.logit > 0) == drawn.label).mean()])


def test_copies_within_a_group_and_the_order_of_rows_change_nothing():
    table = scored(200)
    copied = pd.concat([table] * 4).sample(frac=1, random_state=0)
    assert estimate(copied).columns() == pytest.approx(estimate(table).columns())


def test_a_difference_uses_only_the_shared_images():
    table = scored()
    assert set(difference(table[:400], table[200:][::-1]).columns().values()) == {0}


@pytest.mark.filterwarnings("error")
def test_undefined_scores_stay_undefined_and_enter_no_mean():
    table = scored(100)
    benign, nothing = estimate(table[table.label == 0]), estimate(table[:0])
    assert np.isnan(bounds(benign)).all()
    assert benign.columns()["accuracy"] == (table.logit[table.label == 0] <= 0).mean()
    assert np.isnan(list(nothing.columns().values())).all()
    mean = mean_of([estimate(table), benign, nothing]).columns()
    assert mean["roc_auc"] == pytest.approx(roc_auc_score(table.label, table.logit))


def test_one_group_has_a_score_but_no_interval():
    scores = estimate(scored(20).assign(group="one patient"))
    assert np.isfinite(scores.values).all()
    assert np.isnan(bounds(scores)).all()


def test_a_score_that_is_not_a_number_is_an_error():
    with pytest.raises(FloatingPointError):
        estimate(scored(5).assign(logit=np.nan))


def test_repeating_a_run_does_not_narrow_the_interval_and_unlike_runs_widen_it():
    good, poor = estimate(scored()), estimate(scored(skill=0.2))
    assert bounds(mean_of([good] * 5)) == pytest.approx(bounds(good))
    assert np.ptp(bounds(mean_of([good, poor]))) > 2 * np.ptp(bounds(good))


def test_overlapping_test_sets_have_matching_draws():
    table = scored()
    first, second = (estimate(part, groups_of([table])) for part in (table[:550], table[50:]))
    assert np.corrcoef(first.draws[:, 0], second.draws[:, 0])[0, 1] > 0.8


def test_a_large_set_never_holds_all_its_draws(monkeypatch):
    monkeypatch.setattr(intervals, "_copies", intervals._copies.__wrapped__)
    table = scored(20_000)
    tracemalloc.start()
    estimate(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(table) * intervals.DRAWS / 5
