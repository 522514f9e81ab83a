from copy import deepcopy

import numpy as np
import pytest
import torch
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel

from lightning_modules.components import ridge as module
from lightning_modules.components.heads import LinearHead
from lightning_modules.components.ridge import ridge

SETTINGS = {"penalty": 0.5, "sharpness": 0.7, "centres": 256, "seed": 0}


def ringed(count, seed, width=3):
    """Melanomas surround the benign lesions, which no line can tell."""
    features = torch.randn(count, width, generator=torch.Generator().manual_seed(seed))
    return features, (features[:, :2].norm(dim=1) > 1.3).float()


def test_it_agrees_with_exact_kernel_ridge_regression():
    (features, labels), (new, _) = ringed(200, 0), ringed(50, 1)
    shares = torch.rand(200, generator=torch.Generator().manual_seed(2))
    found = ridge(7 * features + 3, labels, shares, **SETTINGS)(7 * new + 3)

    def kernel(rows):
        rows, known = ((x - features.mean(0)) / features.std(0, False) for x in (rows, features))
        return 1 + rbf_kernel(rows.double(), known.double(), gamma=0.7 / 2 / 3)

    exact = KernelRidge(alpha=0.5, kernel="precomputed")
    exact.fit(kernel(features), 8 * labels.numpy() - 4, shares.numpy())
    np.testing.assert_allclose(found.detach(), exact.predict(kernel(new)), atol=0.05)


def test_chunks_change_nothing_but_the_centres(monkeypatch):
    features, labels = ringed(200, 0)
    whole = ridge(features, labels, **SETTINGS)(features)
    monkeypatch.setattr(module, "_CHUNK", 33)
    torch.testing.assert_close(
        ridge(features, labels, **SETTINGS)(features), whole, atol=0.2, rtol=0
    )


@pytest.mark.parametrize("weight", [1, 3])
def test_anchors_stand_in_for_the_labels_that_the_head_has_learnt(weight):
    (source, known), (target, answers), (new, _) = ringed(300, 0), ringed(20, 1), ringed(50, 2)
    answers = 1 - answers
    head = ridge(source, known, **SETTINGS)
    pooled = torch.cat([source, target]), torch.cat([known, answers])
    together = ridge(*pooled, torch.tensor([1.0] * 300 + [weight] * 20), **SETTINGS)(new)
    weighted = SETTINGS | {"answer_weight": weight}
    anchored = ridge(target, answers, None, deepcopy(head), source, **weighted)(new)
    adrift = ridge(target, answers, None, deepcopy(head), **SETTINGS)(new)
    assert (anchored - together).abs().max() < 0.3 < 2 < (adrift - together).abs().max()


def test_a_clinic_far_from_the_source_is_still_learnt():
    (source, known), (target, answers), (new, truth) = ringed(300, 0), ringed(60, 1), ringed(200, 2)
    head = ridge(target + 30, answers, None, ridge(source, known, **SETTINGS), source, **SETTINGS)
    assert roc_auc_score(truth, head(new + 30).detach()) > 0.9


def test_a_head_that_is_sure_and_right_is_left_as_it_is():
    features = ringed(40, 0)[0]
    start = LinearHead(3, bottleneck=4).eval()
    for parameter in start.parameters():
        parameter.data.normal_(std=30, generator=torch.Generator().manual_seed(0))
    logits = start(features).detach()
    sure = logits.abs() > module.SURE
    head = ridge(features[sure], (logits[sure] > 0).float(), None, start, **SETTINGS)
    torch.testing.assert_close(head(features), logits)


def test_two_labels_already_rank_new_images():
    features = ringed(200, 0, width=300)[0]
    labels = torch.arange(200.0) % 2
    features += labels[:, None] * 0.5
    logits = ridge(features[:2], labels[:2], **SETTINGS)(features[2:]).detach()
    assert roc_auc_score(labels[2:], logits) > 0.95
    assert logits.std() > 0.1


def test_no_centre_is_one_images_features():
    features, labels = ringed(30, 0, width=200)
    head = ridge(features, labels, **SETTINGS)
    images = head.place(head.embed(features))
    assert torch.cosine_similarity(images[:, None], head.centres.float(), dim=2).max() < 0.8


@pytest.mark.parametrize("labels", [[1.0], [0.0, 0.0], [0.0, 1.0]])
def test_one_or_two_answers_give_finite_logits_on_their_side(labels):
    features, labels = ringed(10, 0)[0], torch.tensor(labels)
    logits = ridge(features[: len(labels)], labels, **SETTINGS)(features)
    assert logits.isfinite().all()
    assert torch.equal(logits[: len(labels)] > 0, labels == 1)


@pytest.mark.parametrize("copies", [1, 2])
def test_a_head_that_began_with_one_image_goes_on_learning(copies):
    (features, labels), (new, truth) = ringed(60, 0), ringed(200, 1)
    first = ridge(features[[0] * copies], labels[[0] * copies], **SETTINGS)
    head = ridge(features, labels, None, first, **SETTINGS)
    assert roc_auc_score(truth, head(new).detach()) > 0.9
