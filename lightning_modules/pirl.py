"""Pretext-invariant representation learning (Misra and van der Maaten, 2020), as in paper 1."""

from typing import Any, Literal, cast

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from datamodules.batches import Batch
from datamodules.lesions import LesionDataModule
from lightning_modules.components.backbones import Backbone
from lightning_modules.components.bank import MemoryBank
from lightning_modules.components.losses import nce_loss
from lightning_modules.components.optimisers import Optimizer, groups, optimiser

TILES = 9


class PIRL(LightningModule):
    """Pulls an image and its jigsawed or rotated view towards the image's row in a memory bank.

    Batches hold `inputs`, `transformed` and `index`, from a `LesionDataModule` of `n_images`.
    `transformed_weight` is the paper's lambda.
    """

    def __init__(
        self,
        backbone: Backbone,
        n_images: int,
        *,
        task: Literal["jigsaw", "rotation"],
        width: int,
        negatives: int,
        temperature: float,
        transformed_weight: float,
        bank_momentum: float,
        optimizer: Optimizer,
        lr: float,
        momentum: float,
        weight_decay: float,
    ) -> None:
        super().__init__()
        self.backbone, self.task = backbone, task
        self.image_head = nn.Linear(backbone.width, width)
        if task == "jigsaw":
            self.tile_head = nn.Linear(backbone.width, width)
            self.puzzle_head = nn.Linear(TILES * width, width)
        self.bank = MemoryBank(n_images, width)
        self.negatives, self.temperature = negatives, temperature
        self.transformed_weight, self.bank_momentum = transformed_weight, bank_momentum
        self.optimizer, self.lr, self.momentum = optimizer, lr, momentum
        self.weight_decay = weight_decay

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The representations (B, width) of the images and of their transformed views."""
        images = self.image_head(self.backbone(batch["inputs"]))
        transformed = self.backbone(batch["transformed"])
        if self.task == "rotation":
            return images, self.image_head(transformed)
        tiles = self.tile_head(transformed).unflatten(0, (-1, TILES))
        order = torch.rand(len(tiles), TILES, 1, device=tiles.device).argsort(dim=1)
        return images, self.puzzle_head(tiles.take_along_dim(order, dim=1).flatten(1))

    @torch.no_grad()
    def on_train_start(self) -> None:
        if self.global_step:  # the bank came with the checkpoint
            return
        data: LesionDataModule = cast(Any, self.trainer).datamodule
        for batch in data.in_order(data.train):
            # In train mode, to match the steps that follow. Its BatchNorm needs two images.
            copies = 2 if len(batch["index"]) == 1 else 1
            with self.trainer.precision_plugin.forward_context():
                images = self.image_head(self.backbone(torch.cat([batch["inputs"]] * copies)))
            self._remember(batch["index"], images[: len(batch["index"])], momentum=0.0)

    def training_step(self, batch: Batch, batch_idx: int) -> dict[str, Tensor]:
        images, transformed = self(batch)
        candidates = self.bank.candidates(batch["index"], self.negatives)
        image_loss, transformed_loss = (
            nce_loss(vectors, self.bank.rows, candidates, self.temperature)
            for vectors in (images, transformed)
        )
        loss = torch.lerp(image_loss, transformed_loss, self.transformed_weight)
        self.log("train/loss", loss)
        return {"loss": loss, "images": images.detach()}

    def on_train_batch_end(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        # Only now, as the backward pass reads the bank too.
        self._remember(batch["index"], outputs["images"], self.bank_momentum)

    def _remember(self, index: Tensor, images: Tensor, momentum: float) -> None:
        """Every rank writes every rank's rows, since DDP keeps only rank 0's buffers."""
        everyone = self.trainer.strategy.all_gather
        index, images = everyone(index).flatten(), everyone(images.float())
        self.bank.update(index, images.reshape(len(index), -1), momentum)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        trained = groups(self.parameters(), self.lr, self.weight_decay)
        return optimiser(self.optimizer, trained, self.momentum, self.trainer)
