import torch
from pytorch_lightning import LightningModule


class Shrink(LightningModule):
    def __init__(self, backbone, *, lr: float):
        super().__init__()
        self.backbone, self.lr = backbone, lr

    def training_step(self, batch, batch_idx):
        return self.backbone(batch["inputs"]).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.lr)
