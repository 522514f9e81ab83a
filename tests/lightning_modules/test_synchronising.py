import torch
from torch import nn

from lightning_modules.components.backbones import synchronise_batchnorm
from tests.lightning_modules import tiny


def test_synchronised_batchnorm_keeps_activations_and_frozen_layers():
    module, _ = tiny.finetune("test_efficientnet", trainable=1)
    images = torch.rand(4, 3, 32, 32)
    before = module.eval().backbone(images)
    synchronise_batchnorm(module)
    norms = [x for x in module.modules() if isinstance(x, nn.SyncBatchNorm)]
    assert {(x.training, x.weight.requires_grad) for x in norms} == {(True, True), (False, False)}
    assert torch.equal(module.eval().backbone(images), before)
