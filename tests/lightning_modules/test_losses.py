from math import exp, log, sqrt

import numpy as np
import pytest
import torch

from lightning_modules.components import losses
from lightning_modules.components.bank import MemoryBank
from lightning_modules.components.heads import DINOHead
from tests.lightning_modules import formulas


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def test_nce_loss():
    vectors, bank = 3 * normal(3, 5), torch.nn.functional.normalize(normal(7, 5, seed=1))
    candidates = torch.tensor([[2, 0, 1, 6], [5, 4, 2, 3], [0, 6, 5, 1]])
    expected = formulas.nce(vectors, bank, candidates, 0.07)
    assert float(losses.nce_loss(vectors, bank, candidates, 0.07)) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("views", [2, 6])
def test_dino_loss(views):
    student, teacher = normal(views, 3, 7), normal(2, 3, 7, seed=1).softmax(dim=2)
    expected = formulas.dino(student, teacher, 0.1)
    assert float(losses.dino_loss(student, teacher, 0.1)) == pytest.approx(expected, 1e-5)


def test_domain_loss_weighs_the_domains_equally_and_the_source_is_one():
    source, target = normal(5) + 1, normal(2, seed=1)
    expected = (formulas.bce(source, [1] * 5) + formulas.bce(target, [0] * 2)) / 2
    assert float(losses.domain_loss(source, target)) == pytest.approx(expected, 1e-6)


def test_coral_loss():
    source, target = normal(6, 4) + 5, 2 * normal(9, 4, seed=1)

    def covariance(x, i, j):
        a, b = x[:, i].double(), x[:, j].double()
        return float(sum((p - a.mean()) * (q - b.mean()) for p, q in zip(a, b, strict=True))) / (
            len(x) - 1
        )

    gaps = [covariance(source, i, j) - covariance(target, i, j) for i, j in np.ndindex(4, 4)]
    expected = sum(gap**2 for gap in gaps) / (4 * 4**2)
    assert float(losses.coral_loss(source, target)) == pytest.approx(expected, 1e-5)


def test_spectral_penalty():
    sets, expected = (normal(6, 4) + 1, normal(3, 4, seed=1) - 2), 0
    for x in (x.double().numpy() for x in sets):
        direction = np.ones(4)
        for _ in range(200):
            direction = formulas.unit(x.T @ (x @ direction))
        expected += sum((x @ direction) ** 2)
    assert float(losses.spectral_penalty(*sets)) == pytest.approx(expected, 1e-5)


def test_class_confusion():
    logits, confusion = 4 * normal(9), np.zeros((2, 2))
    for z in logits.tolist():
        p = [1 / (1 + exp(z / 2.5)), 1 / (1 + exp(-z / 2.5))]
        weight = 1 + exp(sum(q * log(q) for q in p))
        for i, j in np.ndindex(2, 2):
            confusion[i, j] += p[i] * weight * p[j]
    expected = (confusion[0, 1] / sum(confusion[0]) + confusion[1, 0] / sum(confusion[1])) / 2
    assert float(losses.class_confusion(logits, 2.5)) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("size", [0, 60000])
def test_zero_or_huge_half_precision_features_give_finite_losses(dtype, size):
    features = (size * normal(4, 8).sign()).to(dtype)
    bank = MemoryBank(4, 8)
    bank.update(torch.arange(4), features, momentum=0)
    with torch.autocast("cpu", dtype):
        contrast = losses.nce_loss(features, bank.rows, bank.candidates(torch.arange(4), 9), 0.07)
        outputs = DINOHead(8, 16, 4, 10)(features).unflatten(0, (2, 2))
        distilled = losses.dino_loss(outputs, (outputs / 0.04).softmax(dim=2), 0.1)
    assert contrast.dtype == distilled.dtype == torch.float32
    assert torch.stack([contrast, distilled]).isfinite().all()
    if not size:
        assert [contrast.item(), distilled.item()] == pytest.approx([log(4), log(10)])


@pytest.mark.parametrize(("negatives", "drawn"), [(3, 3), (1000, 5)])
def test_negatives_are_uniform_distinct_and_never_the_image_itself(negatives, drawn):
    torch.manual_seed(0)
    candidates = MemoryBank(6, 2).candidates(torch.full((500,), 4), negatives)
    assert candidates.shape == (500, 1 + drawn)
    assert all(row[0] == 4 and len(set(row)) == 1 + drawn for row in candidates.tolist())
    shares = candidates[:, 1:].flatten().bincount() / 500
    assert shares[[0, 1, 2, 3, 5]].tolist() == pytest.approx([drawn / 5] * 5, abs=2 / sqrt(500))
