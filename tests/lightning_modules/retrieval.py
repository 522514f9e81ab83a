"""How often a transformed view is nearer to its own image than to any other."""

import numpy as np
import torch
import torch.nn.functional as F
from pytorch_lightning import Callback


class Retrieval(Callback):
    """Measures a PIRL module on its training images, before and after training."""

    def __init__(self):
        self.found = []

    @property
    def verdict(self):
        return "a view finds its own image: {:.1%} before, {:.1%} after".format(*self.found)

    @torch.no_grad()
    def measure(self, trainer, module):
        data, generator = trainer.datamodule, torch.Generator().manual_seed(123)
        module.eval()
        with trainer.precision_plugin.forward_context():
            pairs = [
                module(data.views(data.train.take(indices, module.device), generator))
                for indices in np.array_split(np.arange(len(data.train)), len(data.train) // 16)
            ]
        module.train()
        images, views = (F.normalize(torch.cat(x).float()) for x in zip(*pairs, strict=True))
        nearest = (views @ images.T).argmax(dim=1)
        self.found.append(float((nearest == torch.arange(len(views))).float().mean()))

    on_train_start = on_train_end = measure
