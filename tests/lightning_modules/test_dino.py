from math import cos, pi

import numpy as np
import pytest
import torch

from tests.lightning_modules import formulas, tiny


def test_each_step_has_the_papers_loss_and_centre():
    module, data = tiny.dino()
    students, teachers = [], []
    module.student_head.register_forward_hook(lambda _, __, x: students.append(x.view(4, 4, 12)))
    module.teacher_head.register_forward_hook(lambda _, __, x: teachers.append(x.double().numpy()))
    losses = tiny.noting("on_train_batch_end", lambda _, __, out, *___: out["loss"].item())
    tiny.fit(module, data, 2, [losses])
    centre = np.zeros(12)
    for student, teacher, loss in zip(students, teachers, losses.notes, strict=True):
        targets = np.reshape([formulas.softmax(row - centre, 0.04) for row in teacher], (2, 4, 12))
        assert loss == pytest.approx(formulas.dino(student, targets, 0.1), 1e-4)
        centre = 0.9 * centre + 0.1 * teacher.mean(axis=0)
    assert module.centre.numpy() == pytest.approx(centre, abs=1e-6)


def test_the_teacher_is_a_moving_average_with_its_own_batch_statistics():
    module, data = tiny.dino(head_epochs=0, steps=3)

    def weights(*parts):
        return torch.cat([p.detach().double().flatten() for x in parts for p in x.parameters()])

    average, before = weights(module.backbone, module.teacher_head), tiny.state(module.backbone)
    students = tiny.noting(
        "on_train_batch_end", lambda *_: weights(module.student, module.student_head)
    )
    tiny.fit(module, data, callbacks=[students])
    for momentum, student in zip([0.8, 0.9, 1.0], students.notes, strict=True):
        average = momentum * average + (1 - momentum) * student
    assert (average - students.notes[-1]).abs().max() > 1e-4
    assert (average - weights(module.backbone, module.teacher_head)).abs().max() < 1e-6
    statistic = "network.bn1.running_mean"
    assert statistic in tiny.changed(before, module.backbone)
    assert statistic in tiny.changed(tiny.state(module.student), module.backbone)


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_the_head_trains_first_then_its_last_layer_then_the_backbone(name, optimizer):
    module, data = tiny.dino(name, head_epochs=2, optimizer=optimizer, lr=6.4)
    before, passes = tiny.state(module), []
    for who in ("student", "backbone"):
        getattr(module, who).register_forward_pre_hook(
            lambda _, x, who=who: passes.append((who, x[0].shape[-1]))
        )
    moved = tiny.noting("on_train_epoch_end", lambda *_: tiny.changed(before, module))
    tiny.fit(module, data, 3, [moved])
    shared = [("student", 32), ("student", 16)]
    assert passes == 4 * shared + 2 * [*shared, ("backbone", 32)]
    heads = {key for key in before if "_head." in key or key == "centre"}
    assert moved.notes[0] == {key for key in heads if ".last." not in key}
    assert moved.notes[1] == heads
    assert moved.notes[2] >= {f"student.{key}" for key, _ in module.student.named_parameters()}


def test_each_gradient_is_clipped_on_its_own():
    module, data = tiny.dino(head_epochs=0, local_crops=0, steps=1, clip=3.0)
    raw = tiny.noting(
        "on_after_backward", lambda *_: [p.grad.clone() for p in module.student.parameters()]
    )
    tiny.fit(module, data, callbacks=[raw])
    norms = [float(gradient.norm()) for gradient in raw.notes[0]]
    assert min(norms) < 3 < max(norms)
    for parameter, gradient in zip(module.student.parameters(), raw.notes[0], strict=True):
        expected = gradient * min(1, 3 / float(gradient.norm()))
        torch.testing.assert_close(parameter.grad, expected)


@pytest.mark.parametrize("limit", [{"epochs": 3}, {"epochs": None, "max_steps": 12}])
def test_each_phase_has_its_own_schedule_and_warm_up_never_outlasts_it(limit):
    module, data = tiny.dino(steps=4)
    steps = tiny.noting(
        "on_before_optimizer_step",
        lambda _, __, optimizer: [(x["lr"], x["weight_decay"]) for x in optimizer.param_groups],
    )
    tiny.fit(module, data, callbacks=[steps], **limit)

    def phase(peak, half):
        falling = [1e-6 + (peak - 1e-6) * (1 + cos(pi * i / half)) / 2 for i in range(half)]
        return [peak * (i + 1) / half for i in range(half)] + falling

    rates = phase(0.128 * 4 / 256, 2) + phase(0.064 * 4 / 256, 4)
    decays = [0.4 - 0.36 * (1 + cos(pi * step / 11)) / 2 for step in range(12)]
    expected = [[(lr, decay), (lr, 0)] for lr, decay in zip(rates, decays, strict=True)]
    assert np.array(steps.notes) == pytest.approx(np.array(expected))
