"""A user's own module in place of one of ours."""

from dataclasses import replace

import torch

from lesionlab.config.kinds import check_stage
from lesionlab.model import load_backbone
from lightning_modules.finetune import Finetune
from tests.running import model, planned


class HeldStatistics(Finetune):
    """Names few of the stage's settings, and trains with BatchNorm in eval mode."""

    def __init__(
        self, backbone, head, optimizer, lr, head_lr_factor, momentum, weight_decay, schedule
    ):
        super().__init__(
            backbone,
            head,
            trainable="all",
            optimizer=optimizer,
            lr=lr,
            head_lr_factor=head_lr_factor,
            momentum=momentum,
            weight_decay=weight_decay,
            schedule=schedule,
        )
        backbone.eval()


def anchored(backbone, *, anchors: int, head: str):
    """A pretext whose settings are named like what other kinds are handed."""


def test_a_classifier_needs_no_layer_decay_and_keeps_the_modes_that_it_sets(runs):
    own = "finetune._target_=tests.pipeline.test_own_methods.HeldStatistics"
    job = planned(runs, "tf", own, "finetune.epochs=1", "finetune.patience=null", "score=[]")
    after = load_backbone(model(job.run())).network
    before = load_backbone(job.store.folder(job.plan.models[-1].stage.parent)).network
    assert torch.equal(after.bn1.running_mean, before.bn1.running_mean)
    assert not torch.equal(after.bn1.weight, before.bn1.weight)


def test_only_what_its_own_kind_hands_over_is_reserved(runs):
    job = planned(runs, "tf_jigsaw")
    kept = ("kind", "seed", "epochs", "epoch_steps", "max_steps", "batch_size", "views")
    pretext = {key: job.settings["pretext"][key] for key in kept}
    pretext |= {"_target_": "tests.pipeline.test_own_methods.anchored", "anchors": 4, "head": "mlp"}
    check_stage("pretext", pretext)
    assert not replace(job.plan.models[-1].stage.parent, settings=pretext).has_head
