"""What the modules that train a melanoma classifier have in common."""

from typing import Self

from pytorch_lightning import LightningModule
from torch import Tensor, nn

from datamodules.batches import Batch
from lightning_modules.components.backbones import hold_frozen, limit_training
from lightning_modules.components.heads import LinearHead
from lightning_modules.components.scores import Scores


class Classifier(LightningModule):
    """A backbone and a head, with validation and testing. Subclasses add the training.

    `trainable` is "all", "none" or a number of last blocks. On cached features the backbone
    is `nn.Identity()`.
    """

    def __init__(self, backbone: nn.Module, head: LinearHead, trainable: str | int) -> None:
        super().__init__()
        self.backbone, self.head, self.scores = backbone, head, Scores()
        limit_training(backbone, trainable)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        hold_frozen(self.backbone)
        return self

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.head(self.backbone(inputs))
        return logits

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self.scores.update(batch["index"], self(batch["inputs"]), batch["label"])

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def _log_scores(self, split: str) -> None:
        self.log_dict({f"{split}/{name}": x for name, x in self.scores.compute().items()})
        self.scores.reset()
