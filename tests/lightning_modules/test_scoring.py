from math import isnan

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, average_precision_score, roc_auc_score

from lightning_modules.components.heads import LinearHead
from lightning_modules.components.metrics import metrics, weighted_metrics
from lightning_modules.components.scores import Scores


def by_sklearn(logits, labels, weights=None):
    return {
        "roc_auc": roc_auc_score(labels, logits, sample_weight=weights),
        "pr_auc": average_precision_score(labels, logits, sample_weight=weights),
        "accuracy": accuracy_score(labels, logits > 0, sample_weight=weights),
    }


def tied(count=40):
    rng = np.random.default_rng(0)
    labels = (rng.random(count) < 0.3).astype(int)
    return np.round(rng.normal(labels, 1.5)), labels


def in_batches(logits, labels, order, size):
    scores = Scores()
    for index in torch.as_tensor(order).split(size):
        scores.update(index, torch.as_tensor(logits)[index], torch.as_tensor(labels)[index])
    return scores.compute()


def test_metrics_with_ties_and_weights_are_scikit_learns():
    logits, labels = tied()
    weights = np.random.default_rng(1).poisson(1, (10, 40)).astype(float)
    weights[0, logits == logits.max()] = 0
    found = weighted_metrics(logits, labels, weights)
    for draw, row in enumerate(weights):
        expected = by_sklearn(logits, labels, row)
        assert {name: x[draw] for name, x in found.items()} == pytest.approx(expected)


_LOGITS = st.sampled_from([-1.0, 0.0, 0.5]) | st.floats(-30, 30, width=32, allow_subnormal=False)


@given(st.lists(_LOGITS, min_size=2, max_size=30), st.integers(1, 31), st.data())
def test_scores_ignore_order_batch_size_and_repeats(logits, size, data):
    logits, rows = np.array(logits), list(range(len(logits)))
    labels = (np.array(rows) >= data.draw(st.sampled_from(rows[1:]))).astype(int)
    repeats = data.draw(st.lists(st.sampled_from(rows), max_size=3))
    for order in (rows, data.draw(st.permutations(rows + repeats))):  # the first is by class
        found = in_batches(logits, labels, order, size)
        loss = np.mean(np.logaddexp(0, logits) - labels * logits)
        assert found.pop("loss") == pytest.approx(loss, abs=1e-5)
        assert found == pytest.approx(by_sklearn(logits, labels))


@pytest.mark.parametrize(
    "logits",
    [
        torch.tensor([-2, 0.9, 1.5, 3]),
        torch.tensor([18.0, 19, 20, 21]),
        torch.tensor([7, 8, 9, 10], dtype=torch.bfloat16),
    ],
)
def test_a_perfect_ranking_scores_one_whatever_the_logits_size(logits):
    found = in_batches(logits, [0, 0, 1, 1], range(4), 1)
    assert found["roc_auc"] == found["pr_auc"] == 1


def test_the_head_stays_in_fp32_under_mixed_precision():
    head = LinearHead(1, bottleneck=4)
    head.linear.weight.data.fill_(0.001)
    head.linear.bias.data.fill_(100)
    with torch.autocast("cpu", torch.bfloat16):
        logits = head(torch.tensor([[1.0], [2.0]], dtype=torch.bfloat16))
    assert logits.tolist() == pytest.approx([100.001, 100.002], abs=1e-5)


@pytest.mark.parametrize("label", [0, 1])
def test_the_areas_of_one_class_are_undefined(label):
    found = metrics([-1, 2, 3, 4], [label] * 4)
    assert isnan(found["roc_auc"])
    assert isnan(found["pr_auc"])
    assert found["accuracy"] == (0.75 if label else 0.25)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_score_that_is_not_finite_is_an_error(bad):
    with pytest.raises(FloatingPointError):
        in_batches([0.0, bad, 1.0], [0, 1, 1], range(3), 2)
