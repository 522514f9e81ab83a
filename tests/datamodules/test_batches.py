from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from pytorch_lightning import Trainer

from datamodules.errors import UserError
from datamodules.images import Preparation
from datamodules.isic2017 import ISIC2017DataModule
from datamodules.lesions import AdaptationDataModule, LesionDataModule
from datamodules.samples import Samples
from tests.lightning_modules import tiny


def numbered(count, start=0, labelled=True):
    """Each sample's one feature is its number, and its label is whether that is odd."""
    numbers = np.arange(start, start + count, dtype=np.float32)
    return Samples(numbers[:, None], numbers % 2 if labelled else None)


def at_epoch(data, epoch=0):
    strategy = SimpleNamespace(root_device=torch.device("cpu"))
    data.trainer = SimpleNamespace(
        current_epoch=epoch, global_rank=0, world_size=1, strategy=strategy
    )
    return data


def numbers(batches):
    return [batch["inputs"].flatten().tolist() for batch in batches]


@pytest.mark.parametrize(("count", "size"), [(1, 4), (3, 1), (5, 4), (9, 4), (8, 4), (3, 32)])
def test_an_epoch_has_every_image_with_its_label_and_never_one_alone(count, size):
    data = at_epoch(LesionDataModule(numbered(count), batch_size=size))
    batches = list(data.train_dataloader())
    assert {len(batch) for batch in numbers(batches)} == {max(2, min(count, size))}
    assert set(np.ravel(numbers(batches))) == set(range(count))
    for batch in batches:
        assert batch["inputs"].flatten().tolist() == batch["index"].tolist()
        assert batch["label"].tolist() == (batch["index"] % 2).tolist()


def test_order_and_views_depend_on_the_seed_and_the_epoch_alone():
    def epoch(seed, at):
        data = LesionDataModule(tiny.images(8), batch_size=4, views=tiny.AUGMENTED, seed=seed)
        torch.rand(3)
        batches = list(at_epoch(data, at).train_dataloader())
        return [torch.cat([batch[key] for batch in batches]) for key in ("index", "inputs")]

    torch.testing.assert_close(epoch(0, 1), epoch(0, 1), rtol=0, atol=0)
    assert len({tuple(epoch(*x)[0].tolist()) for x in [(0, 0), (0, 1), (1, 0)]}) == 3


def test_validation_has_each_image_once_in_order():
    data = at_epoch(LesionDataModule(numbered(4), numbered(5), batch_size=2))
    [batches] = data.val_dataloader()
    assert len(batches) == 3
    assert numbers(batches) == [[0, 1], [2, 3], [4]]


@pytest.mark.parametrize(
    ("source", "answers", "pool", "share", "counts"),
    [
        (900, 0, 50, 0.25, [8, 0, 8]),
        (900, 3, 50, 0.25, [6, 2, 8]),
        (900, 1, 3, 0.01, [7, 1, 8]),
        (900, 3, 0, 0.5, [4, 4, 0]),
        (0, 3, 50, 0.25, [0, 8, 8]),
    ],
)
def test_answers_have_a_fixed_share_and_the_pools_labels_are_absent(
    source, answers, pool, share, counts
):
    data = AdaptationDataModule(
        numbered(source),
        numbered(pool, 2000),
        numbered(answers, 1000),
        batch_size=8,
        epoch_steps=5,
        target_share=share,
    )
    batches = list(at_epoch(data).train_dataloader())
    assert len(batches) == 5
    for batch in batches:
        drawn = batch["inputs"].flatten()
        assert (drawn // 1000).tolist() == np.repeat([0, 1, 2], counts).tolist()
        assert torch.equal(batch["label"], drawn[:8] % 2)


def test_unlabelled_batches_have_no_labels():
    data = at_epoch(LesionDataModule(numbered(4, labelled=False), batch_size=2))
    assert all(batch.keys() == {"inputs", "index"} for batch in data.train_dataloader())


@pytest.fixture
def isic(tmp_path):
    """The official layout. Each lesion's grey level is its image's number."""
    for split, numbers in {"Training": (1, 2, 3), "Validation": (4, 5), "Test_v2": (6, 7)}.items():
        stem = tmp_path / f"ISIC-2017_{split}"
        photographs, masks = (tmp_path / f"{stem.name}_{x}" for x in ("Data", "Part1_GroundTruth"))
        photographs.mkdir()
        masks.mkdir()
        truth = "image_id,melanoma,seborrheic_keratosis\n"
        for number in numbers:
            name, mask = f"ISIC_{number:07d}", np.zeros((48, 64), np.uint8)
            mask[8:32, 32:56] = 1
            Image.fromarray(mask * (20 * number)).save(photographs / f"{name}.jpg", quality=100)
            Image.fromarray(mask * 255).save(masks / f"{name}_segmentation.png")
            truth += f"{name},{number % 2}.0,{1 - number % 2}.0\n"
        (tmp_path / f"{stem.name}_Part3_GroundTruth.csv").write_text(truth)
    views = {"views": tiny.AUGMENTED, "plain_views": tiny.PLAIN}
    crop = Preparation(32, "mask", 0.0)
    return lambda: ISIC2017DataModule(tmp_path, tmp_path / "cache", crop, batch_size=2, **views)


def test_isic_2017_gives_its_official_parts_to_a_default_trainer(isic, tmp_path):
    data = isic()
    for part, expected in [(data.train, [1, 2, 3]), (data.val, [4, 5]), (data.test, [6, 7])]:
        assert (part.inputs[:].mean(axis=(1, 2, 3)) / 20).tolist() == pytest.approx(expected, 0.02)
        assert part.labels.tolist() == [number % 2 for number in expected]
    trainer = Trainer(accelerator="cpu", max_epochs=1, default_root_dir=tmp_path / "logs")
    trainer.fit(module := tiny.finetune()[0], datamodule=data)
    assert trainer.test(module, datamodule=data)[0]["test/roc_auc"] in (0, 1)


def test_isic_2017_names_a_missing_image(isic, tmp_path):
    next(tmp_path.rglob("ISIC_0000004.jpg")).unlink()
    with pytest.raises(UserError, match="lacks the images ISIC_0000004"):
        isic()
