from copy import deepcopy
from math import cos, isnan, pi

import pytest
import torch
from pytorch_lightning import Trainer
from sklearn.metrics import average_precision_score, roc_auc_score

from datamodules.samples import Samples
from lightning_modules.aada import AADA
from tests.lightning_modules import formulas, tiny


@pytest.mark.parametrize(
    ("name", "trainable", "moving"),
    [
        ("test_resnet", "none", ()),
        ("test_resnet", 2, ("layer3.", "layer4.")),
        ("test_resnet", "all", ("",)),
        ("test_vit", "none", ()),
        ("test_vit", 2, ("blocks.4.", "blocks.5.", "norm.")),
        ("test_vit", 99, ("",)),
    ],
)
def test_only_trainable_blocks_move_batch_statistics_included(name, trainable, moving):
    module, data = tiny.finetune(name, trainable=trainable)
    network, head = tiny.state(module.backbone.network), tiny.state(module.head)
    tiny.fit(module.train(), data, 2)
    expected = {key for key in network if key.startswith(moving)}
    assert tiny.changed(network, module.backbone.network) == expected
    assert tiny.changed(head, module.head) == {"linear.weight", "linear.bias"}


@pytest.mark.parametrize("optimizer", ["sgd", "nesterov", "adamw"])
def test_training_equals_a_plain_torch_loop(optimizer):
    module, data = tiny.finetune(optimizer=optimizer, lr=1e-3, weight_decay=0.5)
    plain = deepcopy(module)
    batches = tiny.noting("on_train_batch_start", lambda _, __, batch, ___: batch)
    tiny.fit(module, data, callbacks=[batches])
    groups = [{"params": [p], "weight_decay": 0.5 * (p.ndim > 1)} for p in plain.parameters()]
    stepper = (
        torch.optim.AdamW(groups)
        if optimizer == "adamw"
        else torch.optim.SGD(groups, momentum=0.9, nesterov=optimizer == "nesterov")
    )
    for lr, batch in zip([1e-3, 5e-4], batches.notes, strict=True):
        stepper.zero_grad()
        torch.nn.BCEWithLogitsLoss()(plain(batch["inputs"]), batch["label"]).backward()
        for group in stepper.param_groups:
            group["lr"] = lr
        stepper.step()
    torch.testing.assert_close(module.state_dict(), plain.state_dict(), atol=5e-5, rtol=1e-4)


@pytest.mark.parametrize("schedule", ["constant", "cosine"])
def test_the_schedule(schedule):
    rates = tiny.noting("on_before_optimizer_step", lambda _, __, x: x.param_groups[0]["lr"])
    tiny.fit(*tiny.finetune(None, schedule=schedule, lr=1.0), 10, [rates])
    curve = [0.5, 1] + [(1 + cos(pi * step / 18)) / 2 for step in range(18)]
    assert rates.notes == pytest.approx(curve if schedule == "cosine" else [1] * 20)


def test_a_test_run_scores_every_image_once():
    module, data = tiny.finetune(None)
    [scores] = tiny.trainer().test(module, datamodule=data, verbose=False)
    logits, labels = module(torch.from_numpy(data.test.inputs)).detach(), data.test.labels
    assert scores == pytest.approx(
        {
            "test/loss": formulas.bce(logits, labels),
            "test/roc_auc": roc_auc_score(labels, logits),
            "test/pr_auc": average_precision_score(labels, logits),
            "test/accuracy": ((logits > 0).numpy() == labels).mean(),
        }
    )


def test_one_class_has_a_loss_but_no_areas():
    module, data = tiny.finetune(None)
    data.val = Samples(data.val.inputs, 0 * data.val.labels)
    [scores] = tiny.trainer().validate(module, datamodule=data, verbose=False)
    assert {name for name, x in scores.items() if isnan(x)} == {"val/roc_auc", "val/pr_auc"}


@pytest.mark.parametrize(
    "build",
    [
        lambda: tiny.pirl("rotation"),
        tiny.dino,
        tiny.finetune,
        tiny.dann,
        lambda: tiny.dann(method=AADA),
    ],
    ids=["pirl", "dino", "finetune", "dann", "aada"],
)
@pytest.mark.parametrize("validation", [False, True])
def test_every_method_runs_under_a_default_trainer(build, validation, tmp_path):
    module, data = build()
    data.val, data.test = tiny.images(5) if validation else None, tiny.images(5)
    data.plain_views = tiny.PLAIN
    trainer = Trainer(accelerator="cpu", max_epochs=1, default_root_dir=tmp_path)
    trainer.fit(module, datamodule=data)
    assert trainer.global_step == 2
    assert trainer.callback_metrics["train/loss"].isfinite()
    if hasattr(module, "head"):
        assert ("val/roc_auc" in trainer.callback_metrics) == validation
        assert 0 <= trainer.test(datamodule=data, ckpt_path="best")[0]["test/roc_auc"] <= 1


def test_the_head_has_its_own_rate():
    module, data = tiny.finetune(schedule="constant", lr=0.01, head_lr_factor=5)
    tiny.fit(module, data, 1)
    head = set(module.head.parameters())
    for group in module.trainer.optimizers[0].param_groups:
        assert group["lr"] == pytest.approx(0.05 if group["params"][0] in head else 0.01)


def test_each_block_learns_at_a_share_of_the_next_ones_rate():
    changes = {"lr": 0.1, "layer_decay": 0.5, "head_lr_factor": 3, "schedule": "constant"}
    module, data = tiny.finetune("test_vit", trainable=3, **changes)
    groups = tiny.fit(module, data).optimizers[0].param_groups
    rates = {parameter: group["lr"] for group in groups for parameter in group["params"]}
    blocks = module.backbone.network.blocks
    found = [rates.get(block.mlp.fc1.weight) for block in blocks]
    assert found == [None, None, None, 0.025, 0.05, 0.1]
    assert rates[module.head.linear.weight] == pytest.approx(0.3)
