"""Any timm network as a feature extractor that carries its own preprocessing."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from datamodules.errors import UserError, nearest


@contextmanager
def _hidden(module: str) -> Iterator[None]:
    """Make a module that is not loaded yet look as if it were not installed."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault(module, None)
    try:
        yield
    finally:
        if modules[module] is None:
            del modules[module]


with _hidden("wandb"):  # timm would import it, for its own training script
    import timm
    from timm.layers.norm_act import convert_sync_batchnorm
    from timm.models import group_parameters, is_model_in_modules

POOLINGS = ("default", "token_and_mean")


class Backbone(nn.Module):
    """Images in [0, 1], (B, 3, H, W) -> features (B, width).

    `size` is the side of the images that it is scored on. `token_and_mean` pooling joins a ViT's
    class token and its mean patch token. `depth` keeps only a ViT's first blocks. With
    `pretrained`, the weights are timm's for `name`, or `weights` if given; a ViT's position
    embedding is resampled to `size`.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        name: str,
        size: int,
        pooling: str = "default",
        depth: int | None = None,
        *,
        pretrained: bool = False,
        weights: Mapping[str, Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.name, self.size, self.pooling, self.depth = name, size, pooling, depth
        options: dict[str, Any] = {}
        config = _config(name)
        if config.fixed_input_size:
            options["img_size"] = size
        vit = is_model_in_modules(name, ["vision_transformer", "deit", "eva"])
        if vit:  # tiles and local crops have other sizes
            options |= {"img_size": size, "dynamic_img_size": True, "dynamic_img_pad": True}
        if pooling not in (POOLINGS if vit else POOLINGS[:1]):
            raise UserError(f"{name} has no pooling '{pooling}'. Set backbone.pooling=default.")
        if weights is not None:
            options["pretrained_cfg_overlay"] = {"state_dict": dict(weights), "custom_load": False}
        network: Any = timm.create_model(name, pretrained, num_classes=0, **options)
        if depth is not None:
            if not (vit and depth <= len(network.blocks)):
                raise UserError(f"{name} cannot be cut to {depth} blocks. Set backbone.depth=null.")
            network.blocks = network.blocks[:depth]
        self.network = network.to(memory_format=torch.channels_last)
        width: Any = getattr(self.network, "head_hidden_size", self.network.num_features)
        self.width: int = width * (2 if pooling == "token_and_mean" else 1)
        self.register_buffer("mean", torch.tensor(config.mean).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(config.std).view(1, 3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        images = torch.addcmul(-self.mean / self.std, images, 1 / self.std)
        images = images.contiguous(memory_format=torch.channels_last)
        if self.pooling == "default":
            features: Tensor = self.network(images)
            return features
        tokens = self.network.forward_features(images).float()
        patches = tokens[:, self.network.num_prefix_tokens :]
        return torch.cat([tokens[:, 0], patches.mean(dim=1)], dim=1)

    def blocks(self) -> list[list[nn.Parameter]]:
        """The parameters of the stem and of each block, from input to output."""
        groups = group_parameters(self.network, self.network.group_matcher(), return_values=True)
        blocks = [groups[depth] for depth in sorted(groups)]
        if len(blocks) > 1 and all(parameter.ndim == 1 for parameter in blocks[-1]):
            blocks[-2] += blocks.pop()  # a closing norm is not a block of its own
        return blocks


def limit_training(backbone: nn.Module, trainable: str | int) -> None:
    """Train "all" of a backbone, "none" of it, or this many of its last blocks."""
    backbone.requires_grad_(trainable == "all")
    if isinstance(trainable, int) and trainable > 0 and isinstance(backbone, Backbone):
        for block in backbone.blocks()[-trainable:]:
            for parameter in block:
                parameter.requires_grad_(True)
    hold_frozen(backbone)


def hold_frozen(module: nn.Module) -> None:
    """Put frozen parts in eval mode, or their BatchNorm statistics would still move."""
    for part in module.modules():
        parameters = list(part.parameters())
        if parameters and not any(parameter.requires_grad for parameter in parameters):
            part.eval()


def synchronise_batchnorm(module: nn.Module) -> None:
    """For several GPUs. Lightning's own switch drops the activation inside timm's norm layers."""
    convert_sync_batchnorm(module)
    module.train()  # the new layers do not know that the old ones were frozen


def _config(name: str) -> Any:
    if not timm.is_model(name):
        raise UserError(f"timm has no model '{name}'. {nearest(name, timm.list_models())}")
    try:
        return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        tags = timm.list_pretrained(f"{name.partition('.')[0]}.*")
        raise UserError(f"timm has no weights '{name}'. {nearest(name, tags)}") from error
