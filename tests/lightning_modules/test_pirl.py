from copy import deepcopy

import numpy as np
import pytest
import torch

from tests.lightning_modules import formulas, tiny


@pytest.mark.parametrize("task", ["jigsaw", "rotation"])
def test_each_step_has_the_papers_loss_and_bank_update(task):
    module, data = tiny.pirl(task, negatives=1000, transformed_weight=0.7, bank_momentum=0.6)
    vectors = []
    module.register_forward_hook(lambda _, __, pair: vectors.append(pair))
    banks = tiny.noting("on_train_batch_start", lambda *_: module.bank.rows.clone())
    steps = tiny.noting("on_train_batch_end", lambda _, __, out, batch, ___: (out, batch["index"]))
    tiny.fit(module, data, callbacks=[banks, steps])
    after = [*banks.notes[1:], module.bank.rows]
    assert len(vectors) == 2
    for (images, transformed), bank, (outputs, index), updated in zip(
        vectors, banks.notes, steps.notes, after, strict=True
    ):
        everyone = np.array([[i, *set(range(8)) - {i}] for i in index.tolist()])
        terms = [formulas.nce(x, bank, everyone, 0.07) for x in (transformed, images)]
        assert outputs["loss"].item() == pytest.approx(0.7 * terms[0] + 0.3 * terms[1], 1e-4)
        expected = bank.double().numpy()
        for row, image in zip(index.tolist(), images, strict=True):
            expected[row] = formulas.unit(0.6 * expected[row] + 0.4 * formulas.unit(image))
        assert updated.numpy() == pytest.approx(expected, abs=1e-6)


def test_the_bank_starts_as_each_images_own_representation():
    module, data = tiny.pirl(name="test_vit", count=9)
    start = deepcopy(module)
    banks = tiny.noting("on_train_batch_start", lambda *_: module.bank.rows.clone())
    tiny.fit(module, data, callbacks=[banks])
    pixels = torch.from_numpy(data.train.inputs).permute(0, 3, 1, 2) / 255
    expected = [formulas.unit(row) for row in start.image_head(start.backbone(pixels))]
    assert banks.notes[0].numpy() == pytest.approx(np.array(expected), abs=1e-4)


def test_an_epoch_moves_every_weight_and_every_row_even_with_one_image_left_over():
    module, data = tiny.pirl(count=9)
    start = tiny.noting("on_train_epoch_start", lambda *_: tiny.state(module))
    tiny.fit(module, data, callbacks=[start])
    assert tiny.changed(start.notes[0], module) >= dict(module.named_parameters()).keys()
    assert (module.bank.rows != start.notes[0]["bank.rows"]).any(dim=1).all()


def test_each_image_gets_its_own_tiles_in_an_order_of_its_own():
    module, _ = tiny.pirl()
    module.backbone = module.image_head = module.tile_head = torch.nn.Identity()
    module.puzzle_head = torch.nn.Identity()
    _, puzzles = module({"inputs": torch.zeros(4, 1), "transformed": torch.arange(36.0)[:, None]})
    assert puzzles.sort().values.flatten().tolist() == list(range(36))
    assert len({tuple(order) for order in (puzzles % 9).tolist()}) == 4
