"""DANN with the shipped settings, on shifts that lose nothing and so can be undone."""

from inspect import signature
from pathlib import Path

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf

from datamodules.lesions import AdaptationDataModule
from datamodules.samples import Samples
from lightning_modules.components import probes
from lightning_modules.components.metrics import metrics
from lightning_modules.dann import DANN
from tests.lightning_modules import tiny

SHIPPED = OmegaConf.load(Path(__file__).parents[2] / "conf" / "stage" / "dann.yaml")
SMALLER = {"trainable": "none", "discriminator_width": 256}


def domain(rng, count, degrees=0, offset=0.0):
    """Two classes apart along the first of eight features. The first two are turned and moved."""
    labels = np.float64(rng.random(count) < 0.3)
    points = 0.5 * rng.normal(size=(count, 8))
    plane = (points[:, 0] + 2 * labels + 1j * points[:, 1]) * np.exp(1j * np.radians(degrees))
    points[:, 0], points[:, 1] = plane.real + offset, plane.imag + offset
    return Samples(np.float32(points), labels)


def before_and_after(seed, **shift):
    rng = np.random.default_rng(seed)
    source, pool, test = domain(rng, 500), domain(rng, 500, **shift), domain(rng, 1000, **shift)
    head = probes.sigmoid(torch.tensor(source.inputs), torch.tensor(source.labels), c=1.0)

    def scores():
        return metrics(head.eval()(torch.tensor(test.inputs)).detach().numpy(), test.labels)

    before = scores()
    wanted = signature(DANN).parameters.keys() - SMALLER.keys()
    settings = {key: SHIPPED[key] for key in SHIPPED if key in wanted}
    torch.manual_seed(seed)
    data = AdaptationDataModule(source, pool, batch_size=32, epoch_steps=100, seed=seed)
    tiny.fit(DANN(torch.nn.Identity(), head, **settings, **SMALLER).train(), data, 3)
    return before, scores()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("shift", "metric", "gain"),
    [({"degrees": 60}, "roc_auc", 0.01), ({"offset": 1.5}, "accuracy", 0.1)],
)
def test_dann_beats_the_source_classifier(shift, metric, gain, seed):
    before, after = before_and_after(seed, **shift)
    assert after[metric] > before[metric] + gain
