from copy import deepcopy
from math import cos, exp, pi

import numpy as np
import pytest
import torch

from datamodules.errors import UserError
from datamodules.lesions import AdaptationDataModule
from datamodules.samples import Samples
from lightning_modules.aada import AADA
from lightning_modules.components import losses
from tests.lightning_modules import formulas, tiny


def test_a_new_bottleneck_leaves_the_source_classifiers_predictions_alone():
    source, _ = tiny.dann(alignment="none", bottleneck=0)
    adapted, _ = tiny.dann()
    pixels = torch.rand(5, 3, 32, 32)
    assert adapted.head.bottleneck is not None
    assert source.eval()(pixels).std() > 0
    assert torch.equal(adapted.eval()(pixels), source(pixels))


@pytest.mark.parametrize("alignment", ["dann", "bsp", "coral"])
@pytest.mark.parametrize(("name", "trainable"), [("test_resnet", "none"), (None, "all")])
def test_a_setting_in_which_nothing_can_adapt_is_refused(alignment, name, trainable):
    with pytest.raises(UserError, match="no features to adapt"):
        tiny.dann(name, alignment=alignment, trainable=trainable, bottleneck=0)


def test_with_lambda_zero_one_joint_pass_lets_the_discriminator_find_a_constant_shift():
    module, _ = tiny.dann(None, alignment_weight=0.0, lr=0.1)
    module.backbone = torch.nn.BatchNorm1d(tiny.WIDTH)  # would hide the shift in separate passes
    passes = []
    module.backbone.register_forward_pre_hook(lambda _, x: passes.append(len(x[0])))
    source, target = tiny.features(64), tiny.features(64, labelled=False, shift=5)
    tiny.fit(module, AdaptationDataModule(source, target, batch_size=16, epoch_steps=40))
    assert passes == [32] * 40
    module.eval()
    for samples, side in [(source, 1), (target, -1)]:
        embedded = module.head.embed(module.backbone(torch.from_numpy(samples.inputs)))
        assert (module.discriminator(embedded).sign() == side).all()


def test_twenty_steps_ramp_lambda_anneal_the_rate_and_move_every_parameter():
    module, data = tiny.dann(steps=10)
    before = tiny.state(module)
    steps = tiny.noting(
        "on_before_optimizer_step",
        lambda _, __, optimizer: [module.strength(), *(x["lr"] for x in optimizer.param_groups)],
    )
    tiny.fit(module, data, 2, [steps])
    rates = np.array([0.001] * 2 + [0.01] * 4)
    expected = [
        [2 / (1 + exp(-10 * p)) - 1, *rates * (1 + 10 * p) ** -0.75] for p in np.linspace(0, 1, 20)
    ]
    assert np.array(steps.notes) == pytest.approx(np.array(expected))
    assert steps.notes[0][0] == 0
    assert steps.notes[-1][0] > 0.99
    assert tiny.changed(before, module) >= dict(module.named_parameters()).keys()


def one_step(module, strength):
    module.strength, module.log = lambda: strength, lambda *_: None
    inputs = torch.from_numpy(tiny.features(9).inputs).requires_grad_()
    labels = torch.tensor([0.0, 1, 1, 0])
    return inputs, labels, module.training_step({"inputs": inputs, "label": labels}, 0)


def test_features_get_minus_lambda_times_the_domain_gradient_and_the_discriminator_all_of_it():
    module, _ = tiny.dann(None)
    inputs, labels, loss = one_step(module, 0.3)
    weights = [inputs, module.discriminator.layers[0].weight]
    sides = module.discriminator(module.head.embed(inputs))
    domain = torch.autograd.grad(losses.domain_loss(sides[:4], sides[4:]), weights)
    [task] = torch.autograd.grad(torch.nn.BCEWithLogitsLoss()(module(inputs)[:4], labels), inputs)
    torch.testing.assert_close(
        torch.autograd.grad(loss, weights), (task - 0.3 * domain[0], domain[1])
    )


@pytest.mark.parametrize("alignment", ["dann", "bsp", "coral", "mcc", "none"])
def test_each_alignment_adds_its_own_term(alignment):
    module, _ = tiny.dann(None, alignment=alignment)
    inputs, labels, loss = one_step(module, 0.3)
    logits, source, target = module(inputs), inputs[:4], inputs[4:]
    sides = (module.discriminator or module)(inputs)
    domain = (formulas.bce(sides[:4], [1] * 4) + formulas.bce(sides[4:], [0] * 5)) / 2
    term = {
        "dann": domain,
        "bsp": domain + 2e-4 * losses.spectral_penalty(source, target).item(),
        "coral": 0.3 * losses.coral_loss(source, target).item(),
        "mcc": 0.3 * losses.class_confusion(logits[4:], 2.5).item(),
        "none": 0,
    }[alignment]
    assert loss.item() == pytest.approx(formulas.bce(logits[:4], labels) + term, 1e-5)


def test_a_pools_labels_change_nothing():
    module, data = tiny.dann(None)
    other = deepcopy(module)
    known = Samples(data.pool.inputs, np.ones(len(data.pool)))
    tiny.fit(module, data)
    tiny.fit(other, AdaptationDataModule(data.source, known, batch_size=4, epoch_steps=2))
    assert not tiny.changed(tiny.state(module), other)


def test_an_active_round_aligns_at_full_strength_and_cools_down():
    module, data = tiny.dann(None, 10, AADA, alignment_weight=0.4)
    steps = tiny.noting(
        "on_before_optimizer_step", lambda _, __, x: (module.strength(), x.param_groups[0]["lr"])
    )
    tiny.fit(module, data, callbacks=[steps])
    rates = [0.01] + [0.01 * (1 + cos(pi * step / 9)) / 2 for step in range(9)]
    assert np.array(steps.notes) == pytest.approx(np.array([(0.4, lr) for lr in rates]))
