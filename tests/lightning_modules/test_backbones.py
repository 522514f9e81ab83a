import argparse

import pytest
import timm
import torch
from safetensors.torch import save_file

from datamodules.errors import UserError
from lightning_modules.components.backbones import Backbone
from lightning_modules.components.features import extract
from lightning_modules.components.weights import backbone_from_file
from tests.lightning_modules import tiny


def prefixed(prefix, weights):
    return {prefix + key: x for key, x in weights.items()}


LAYOUTS = {
    "bare": lambda w: w,
    "no counters": lambda w: {key: x for key, x in w.items() if "num_batches" not in key},
    "with a classifier": lambda w: w | {"fc.weight": torch.ones(2, 2)},
    "prefixed": lambda w: prefixed("module.backbone.", w),
    "lightning": lambda w: {"epoch": 3, "state_dict": prefixed("backbone.network.", w)},
    "dino": lambda w: {
        "student": prefixed("module.backbone.", {key: 0 * x for key, x in w.items()}),
        "teacher": prefixed("backbone.", w) | {"head.mlp.0.weight": torch.ones(1)},
        "args": argparse.Namespace(arch="resnet50"),
    },
}


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
@pytest.mark.parametrize("layout", [*LAYOUTS, "safetensors"])
def test_every_layout_gives_the_same_backbone(tmp_path, name, layout):
    weights = tiny.state(tiny.backbone(name).network)
    if layout == "safetensors":
        save_file({k: x.contiguous() for k, x in weights.items()}, path := tmp_path / f"w.{layout}")
    else:
        torch.save(LAYOUTS[layout](weights), path := tmp_path / "w.pth")
    assert not tiny.changed(weights, backbone_from_file(path, name, 32).network)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda w: {"unrelated": torch.ones(1)}, "lacks conv1"),
        (lambda w: {k: x for k, x in w.items() if k != "bn1.running_var"}, "lacks bn1.running_var"),
        (lambda w: w | {"layer1.7.conv1.weight": torch.ones(1)}, "also has layer1.7"),
        (lambda w: w | {"bn1.weight": torch.ones(3)}, "other shapes"),
        (lambda w: {"a": w, "b": w}, "several networks"),
        (lambda w: torch.nn.Linear(1, 1), "more than tensors"),
    ],
)
def test_other_weights_are_an_error_never_a_random_network(tmp_path, spoil, message):
    torch.save(spoil(tiny.state(tiny.backbone().network)), tmp_path / "w.pth")
    with pytest.raises(UserError, match=message):
        backbone_from_file(tmp_path / "w.pth", "test_resnet", 32)


@pytest.mark.parametrize("kept", [0, 100, 10_000, 500_000])
def test_a_file_cut_short_is_named(tmp_path, kept):
    torch.save(tiny.backbone().network.state_dict(), path := tmp_path / "w.pth")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(UserError, match=r"w\.pth is damaged"):
        backbone_from_file(path, "test_resnet", 32)


def test_a_vit_saved_at_another_size_loads(tmp_path):
    saved = timm.create_model("test_vit")
    torch.save(saved.state_dict(), tmp_path / "w.pth")
    loaded = backbone_from_file(tmp_path / "w.pth", "test_vit", 32).network
    assert loaded.pos_embed.shape[1] == 5
    assert not tiny.changed(tiny.state(saved.blocks), loaded.blocks)


def test_features_are_timms_on_normalised_images_and_leave_the_backbone_as_it_was():
    backbone, samples = tiny.backbone("resnet10t"), tiny.images(9)
    backbone.network.layer1.eval()
    before, modes = tiny.state(backbone), [part.training for part in backbone.modules()]
    found = torch.cat([*extract(backbone, samples, torch.float32)])
    assert not tiny.changed(before, backbone)
    assert modes == [part.training for part in backbone.modules()]
    pixels = (samples.inputs / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    expected = backbone.network.eval()(torch.tensor(pixels).float().permute(0, 3, 1, 2))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_a_vits_token_can_be_joined_with_its_mean_patch():
    backbone, pixels = Backbone("test_vit", 32, "token_and_mean"), torch.rand(2, 3, 32, 32)
    tokens = backbone.network.forward_features((pixels - backbone.mean) / backbone.std)
    assert backbone.width == 2 * tokens.shape[2]
    torch.testing.assert_close(
        backbone(pixels), torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
    )


@pytest.mark.parametrize(
    ("name", "pooling", "message"),
    [
        ("resnet5O", "default", "Did you mean 'resnet5"),
        ("resnet50.tv_in1", "default", "Did you mean 'resnet50.tv_in1k'"),
        ("test_resnet", "token_and_mean", "no pooling"),
    ],
)
def test_a_mistyped_backbone_names_the_fix(name, pooling, message):
    with pytest.raises(UserError, match=message):
        Backbone(name, 32, pooling)


def test_a_vit_cut_short_gives_that_blocks_tokens(tmp_path):
    whole, pixels = Backbone("test_vit", 32), torch.rand(2, 3, 32, 32)
    torch.save(whole.network.state_dict(), tmp_path / "w.pth")
    short = backbone_from_file(tmp_path / "w.pth", "test_vit", 32, depth=2)
    [(_, token)] = whole.network.forward_intermediates(
        (pixels - whole.mean) / whole.std, [1], True, norm=True, intermediates_only=True
    )
    torch.testing.assert_close(short(pixels), token[:, 0])


@pytest.mark.parametrize(("name", "depth"), [("test_resnet", 2), ("test_vit", 7)])
def test_a_depth_that_cannot_be_had_is_refused(name, depth):
    with pytest.raises(UserError, match=f"cannot be cut to {depth} blocks"):
        Backbone(name, 32, depth=depth)
