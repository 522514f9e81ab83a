"""The weights that a chain starts from."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch

from datamodules.errors import UserError
from lesionlab.config.compose import settings_for
from lesionlab.model import load_backbone
from lesionlab.planning.start import backbone_name
from lightning_modules.components.backbones import Backbone
from tests.running import model, planned, run, statuses


@pytest.fixture
def server(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


def test_weights_come_from_a_file_or_an_address(tmp_path, runs, server):
    released = Backbone("test_resnet", 48).network.state_dict()
    torch.save(released, tmp_path / "released.pth")
    for place in (tmp_path, server):
        folder = run(runs, "dino_probe", f"backbone.weights={place}/released.pth")
        loaded = load_backbone(model(folder)).network.state_dict()
        torch.testing.assert_close(loaded, released, rtol=0, atol=0)
    with pytest.raises(UserError, match="Could not download"):
        run(runs, "dino_probe", f"backbone.weights={server}/absent.pth")
    torch.save(Backbone("test_resnet", 48).network.state_dict(), tmp_path / "released.pth")
    job = planned(runs, "dino_probe", f"backbone.weights={tmp_path}/released.pth")
    assert statuses(job)["backbone"] == {"new"}


def test_supervised_and_released_weights_share_an_architecture(runs):
    jobs = (planned(runs, name, "backbone=dino_vit_s") for name in ("sl_probe", "dino_probe"))
    names = [next(iter(job.stages.values())).settings["name"] for job in jobs]
    assert names == ["vit_small_patch16_224.augreg_in1k", "vit_small_patch16_224.dino"]


def test_a_backbone_that_is_cut_short_has_a_name_of_its_own():
    whole, cut = (settings_for(["+experiment=tf", f"backbone=dinov2_s{x}"]) for x in ("", 8))
    assert backbone_name(whole) == "vit_small_patch14_dinov2.lvd142m"
    assert backbone_name(cut) == "vit_small_patch14_dinov2.lvd142m (8 blocks)"
