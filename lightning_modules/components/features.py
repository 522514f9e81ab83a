"""A frozen backbone's features of whole, unaugmented images."""

from collections.abc import Iterator

import torch
from torch import Tensor

from datamodules.batches import OrderedBatches
from datamodules.samples import Samples
from datamodules.views.plain import PlainViews
from lightning_modules.components.backbones import Backbone

# On a CPU, small batches stay in the processor's cache.
BATCH = {"cpu": 8, "mps": 64, "cuda": 256}


@torch.no_grad()
def extract(backbone: Backbone, samples: Samples, precision: torch.dtype) -> Iterator[Tensor]:
    """fp32 features (B, width) on the CPU, a batch at a time. The backbone is left as it was."""
    device = backbone.mean.device
    modes = {part: part.training for part in backbone.modules()}
    backbone.eval()
    try:
        views = PlainViews(size=backbone.size)
        for batch in OrderedBatches(samples, views, BATCH[device.type], device):
            with torch.autocast(device.type, precision, enabled=precision != torch.float32):
                features = backbone(batch["inputs"])
            if not features.isfinite().all():
                raise FloatingPointError("The backbone gives features that are not finite.")
            yield features.float().cpu()
    finally:
        for part, mode in modes.items():
            part.training = mode
