from math import nan

import numpy as np
import pytest

from callbacks.keep_best import KeepBest
from datamodules.samples import Samples
from tests.lightning_modules import tiny


def fit(module, data, keep, epochs, **options):
    """How many epochs ran, and which of them the module ended as."""
    states = tiny.noting("on_train_epoch_end", lambda *_: tiny.state(module))
    tiny.fit(module, data, epochs, [states, keep], **options)
    [kept] = [at for at, state in enumerate(states.notes) if not tiny.changed(state, module)]
    return len(states.notes), kept


@pytest.mark.parametrize(
    ("monitor", "areas", "losses", "ran", "kept"),
    [
        ("roc_auc", [0.6, 0.8, 0.7, 0.7, 0.9, 0.9], [6, 5, 4, 3, 2, 1], 4, 1),
        ("roc_auc", [0.6, 0.5, 0.7, 0.6, 0.8, 0.7], [1, 1, 1, 1, 1, 1], 6, 4),
        ("roc_auc", [1.0, 1.0, 1.0, 1.0, 1.0, 1.0], [3, 2, 2, 4, 1, 1], 4, 1),
        ("roc_auc", [nan, nan, nan, nan, nan, nan], [3, 2, 1, 2, 2, 0], 5, 2),
        ("loss", [0.1, 0.2, 0.3, 0.4, 0.5, 0.6], [1, 2, 3, 0, 0, 0], 3, 0),
    ],
)
def test_training_stops_after_patience_and_keeps_the_best(monitor, areas, losses, ran, kept):
    module, data = tiny.finetune(None)
    sanity_check = {"roc_auc": 1.0, "loss": 0.0}
    scores = [{"roc_auc": a, "loss": float(b)} for a, b in zip(areas, losses, strict=True)]
    module.scores.compute = iter([sanity_check, *scores]).__next__
    keep = KeepBest(monitor, patience=2)
    assert fit(module, data, keep, 6) == (ran, kept)
    assert keep.verdict.startswith(f"kept epoch {kept + 1},")


def test_one_class_in_validation_stops_on_the_loss():
    module, data = tiny.finetune(None)
    melanomas = data.train.inputs[data.train.labels == 1]
    data.val = Samples(melanomas, np.zeros(4))  # mislabelled, so training raises their loss
    assert fit(module, data, KeepBest("roc_auc", 2), 9) == (3, 0)


def test_with_no_validation_the_last_epoch_stays():
    module, data = tiny.finetune(None)
    data.val, keep = None, KeepBest("roc_auc", 1)
    assert fit(module, data, keep, 4) == (4, 3)
    assert keep.verdict is None
