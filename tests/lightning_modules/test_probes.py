import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from lightning_modules.components import probes
from tests.lightning_modules import tiny

# Far from the origin and of unequal spread, as a backbone's features are.
TRAIN, TEST = (
    np.float32(tiny.features(count, count).inputs * np.arange(1, 7) + 100) for count in (80, 30)
)
LABELS = tiny.features(80).labels


def logits(probe, train=TRAIN, **settings):
    head = probe(torch.from_numpy(train), torch.tensor(LABELS[: len(train)]).float(), **settings)
    return head(torch.from_numpy(TEST)).detach().numpy()


def vote_shares(logits, voters):
    return ((voters + 1) / (1 + np.exp(-logits)) - 0.5) / voters


def test_the_sigmoid_neuron():
    fit = make_pipeline(StandardScaler(), LogisticRegression(C=0.1)).fit(TRAIN, LABELS)
    assert logits(probes.sigmoid, c=0.1) == pytest.approx(fit.decision_function(TEST), abs=1e-3)


@pytest.mark.parametrize("standardise", [True, False])
def test_the_svm(standardise):
    scaler = StandardScaler(with_mean=standardise, with_std=standardise)
    expected = make_pipeline(scaler, SVC(C=2)).fit(TRAIN, LABELS).decision_function(TEST)
    assert logits(probes.svm, c=2, standardise=standardise) == pytest.approx(expected, abs=3e-3)


@pytest.mark.parametrize(("count", "voters"), [(80, 4), (3, 3)])
def test_nearest_neighbours(count, voters):
    fit = KNeighborsClassifier(voters).fit(TRAIN[:count].astype(float), LABELS[:count])
    found = logits(probes.knn, TRAIN[:count], neighbours=4)
    assert vote_shares(found, voters) == pytest.approx(fit.predict_proba(TEST)[:, 1], abs=1e-6)
    assert np.array_equal(found > 0, fit.predict(TEST))


@pytest.mark.parametrize("count", [80, 3])
def test_the_forest(count):
    fit = RandomForestClassifier(15, random_state=3).fit(TRAIN[:count], LABELS[:count])
    found = logits(probes.forest, TRAIN[:count], trees=15, seed=3)
    assert vote_shares(found, 15) == pytest.approx(fit.predict_proba(TEST)[:, 1], abs=1e-6)


def test_a_constant_feature_is_not_blown_up():
    train = TRAIN.copy()
    train[:, 0] = 0
    assert np.isfinite(logits(probes.sigmoid, train, c=1)).all()
