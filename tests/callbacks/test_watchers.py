from itertools import count
from math import log
from types import SimpleNamespace

import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from callbacks import throughput
from callbacks.collapse_alarm import CollapseAlarm, CollapseWarning
from callbacks.online_probe import OnlineProbe
from tests.lightning_modules import tiny

TRAIN, VAL = tiny.images(10, 1), tiny.images(12, 2)


def probed(backbone):
    train, val = (
        backbone.eval()(torch.from_numpy(x.inputs).permute(0, 3, 1, 2) / 255).detach().numpy()
        for x in (TRAIN, VAL)
    )
    fit = make_pipeline(StandardScaler(), LogisticRegression(C=0.01)).fit(train, TRAIN.labels)
    return roc_auc_score(VAL.labels, fit.decision_function(val))


@pytest.mark.parametrize("build", [tiny.pirl, tiny.dino])
def test_the_probe_changes_nothing_of_the_training(build):
    (alone, data), (watched, _) = build(), build()
    tiny.fit(alone, data, 3)
    tiny.fit(watched, data, 3, [probe := OnlineProbe(TRAIN, VAL, times=3, c=0.01)])
    assert len(probe.scores) > 2
    assert not tiny.changed(tiny.state(alone), watched)


@pytest.mark.parametrize("limit", [{"epochs": 3}, {"epochs": None, "max_steps": 6}])
def test_the_probe_scores_the_starting_and_the_final_weights(limit):
    module, data = tiny.pirl("rotation", "test_vit")
    probe = OnlineProbe(TRAIN, VAL, times=2, c=0.01)
    logged = tiny.fit(module, data, callbacks=[probe], **limit).callback_metrics
    first, last = probed(tiny.backbone("test_vit")), probed(module.backbone)
    assert probe.scores[::2] == pytest.approx([first, last])
    assert logged["probe/gain"] == pytest.approx(last - first)


@pytest.mark.parametrize(("last", "trend"), [(0.8, "better"), (0.6, "WORSE"), (0.7, "the same")])
def test_the_probe_says_which_way_the_features_went(last, trend):
    probe = OnlineProbe(TRAIN, VAL, times=2, c=0.01)
    probe.load_state_dict({"scores": [0.7, 0.9, last]})
    assert f"came out {trend}" in probe.verdict
    assert f"0.700 -> {last:.3f}" in probe.verdict


def watch(outputs, recwarn, grace_steps=0):
    """DINO for two epochs, with its teacher's outputs forced to these."""
    module, data = tiny.dino(steps=1, head_epochs=2, centre_momentum=1.0)
    module.teacher_head.register_forward_hook(lambda *_: outputs)
    alarm = CollapseAlarm(min_information=0.01, grace_steps=grace_steps)
    logged = tiny.fit(module, data, 2, [alarm]).callback_metrics
    said = [str(x.message) for x in recwarn if x.category is CollapseWarning]
    assert said == ([alarm.verdict] if alarm.verdict else [])
    return alarm.verdict, [logged[f"teacher/{x}"].item() for x in ("entropy", "information")]


@pytest.mark.parametrize(
    ("outputs", "kind", "entropy"),
    [(torch.zeros(8, 12), "uniform", log(12)), (torch.eye(12)[[3] * 8], "all alike", 0)],
)
def test_a_collapse_is_named_once_with_what_to_try(recwarn, outputs, kind, entropy):
    verdict, logged = watch(outputs, recwarn)
    assert f"outputs are {kind}. Try" in verdict
    assert logged == pytest.approx([entropy, 0], abs=1e-5)


def test_a_teacher_that_tells_images_apart_raises_no_alarm(recwarn):
    assert watch(torch.eye(8, 12), recwarn) == (None, pytest.approx([0, log(8)], abs=1e-5))


def test_a_new_head_is_not_judged(recwarn):
    assert watch(torch.zeros(8, 12), recwarn, grace_steps=2)[0] is None


def test_throughput_counts_both_domains_images(monkeypatch):
    monkeypatch.setattr(throughput, "time", SimpleNamespace(perf_counter=count(step=2).__next__))
    trainer = tiny.fit(*tiny.dann(None), 2, [throughput.Throughput()])
    assert trainer.callback_metrics["train/images_per_s"] == (4 + 4) / 2
