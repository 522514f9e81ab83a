"""The crop that needs no mask."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFilter

from datamodules.finder import fit, network
from datamodules.identity import file_digest
from datamodules.images import Preparation

LESION = Preparation(64, "lesion", 0.1)


def photograph(box, rim=False):
    image = Image.new("RGB", (800, 600), (215, 170, 150))
    if box:
        ImageDraw.Draw(image).ellipse(box, fill=(110, 65, 45))
    if rim:
        ImageDraw.Draw(image).ellipse((-200, -300, 1000, 900), outline="black", width=220)
    return image.filter(ImageFilter.GaussianBlur(4))


@pytest.mark.parametrize("rim", [False, True])
@pytest.mark.parametrize("box", [(220, 160, 380, 300), (380, 200, 620, 460)])
def test_the_lesion_is_found(box, rim):
    found = np.array(network.find(photograph(box, rim))) * (800, 600, 800, 600)
    assert found == pytest.approx(box, abs=30)


def test_nothing_marked_gives_the_whole_image():
    assert network.extent(torch.full((1, 24, 24), -9.0)).tolist() == [[0, 0, 1, 1]]


def test_a_sideways_jpeg_is_cropped_as_the_upright_image(tmp_path):
    upright, exif = photograph((220, 160, 380, 300)), Image.Exif()
    upright.save(tmp_path / "upright.png")
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.jpg", exif=exif)
    crop = LESION(tmp_path / "upright.png").astype(int)
    assert 0.3 < (crop[..., 0] < 160).mean() < 0.7  # in the whole image it is 4%
    assert np.abs(LESION(tmp_path / "turned.jpg") - crop).mean() < 3


@pytest.mark.parametrize("size", [(1, 1), (2, 300), (3000, 20), (500, 400)])
@pytest.mark.parametrize("grey", [0, 200])
def test_a_blank_image_of_any_shape_gives_a_square(tmp_path, size, grey):
    Image.new("L", size, grey).save(tmp_path / "blank.jpg")
    square = LESION(tmp_path / "blank.jpg")
    assert square.shape == (64, 64, 3)
    assert square.any() == bool(grey)


def test_loading_the_finder_draws_no_random_numbers():
    network._shipped.cache_clear()
    before = torch.get_rng_state()
    network.find(photograph(None))
    assert torch.equal(torch.get_rng_state(), before)


def test_the_weights_are_those_that_stored_models_and_caches_expect():
    assert file_digest(network.WEIGHTS) == "72ffcb19381537764c254c3d7fd5269b"


def test_it_agrees_with_real_masks(real_data):
    val = fit.pairs(real_data / "isic2017", "Validation")
    assert fit.overlap(network._shipped(), val).median() > 0.78


def test_fitting_leaves_out_a_training_image_that_is_also_a_test_image(tmp_path):
    for folder in ("Training_Data", "Training_Part1_GroundTruth", "Test_v2_Data"):
        (tmp_path / f"ISIC-2017_{folder}").mkdir()
    for name, grey in (("kept", 50), ("repeated", 200)):
        image = Image.new("RGB", (8, 8), (grey,) * 3)
        image.save(tmp_path / f"ISIC-2017_Training_Data/{name}.jpg")
        image.save(tmp_path / f"ISIC-2017_Training_Part1_GroundTruth/{name}_segmentation.png")
    image.save(tmp_path / "ISIC-2017_Test_v2_Data/renamed.jpg")
    assert fit.pairs(tmp_path, "Training", ["Test_v2"])[:, 0, 0, 0].tolist() == [50]


def test_fitting_learns_to_find_a_lesion(monkeypatch):
    monkeypatch.setattr(fit, "STEPS", 40)
    monkeypatch.setattr(fit, "BATCH", 8)
    images = [network.squeezed(photograph((x, 150, x + 300, 450))) for x in (150, 250, 350)]
    pairs = torch.stack([torch.cat([x, 255 * (x[:1] < 160).byte()]) for x in images])
    torch.manual_seed(0)
    assert fit.overlap(network.Finder().eval(), pairs).max() < 0.3
    assert fit.overlap(fit.fit(pairs), pairs).min() > 0.6
