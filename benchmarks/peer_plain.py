"""PIRL, fine-tuning and DANN as they are usually written, with torchvision's transforms."""

import random
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torchvision import transforms as T

from benchmarks.peer import Peer, Task
from lightning_modules.components.heads import Discriminator, LinearHead
from lightning_modules.components.losses import reverse_gradient

FLIPS = [T.RandomHorizontalFlip(), T.RandomVerticalFlip()]


def _turn(image: Image.Image) -> Image.Image:
    return image.rotate(90 * random.randrange(4))


def _view(task: Task, *geometry: Any) -> Any:
    jitter = T.ColorJitter(*task.stage["views"]["jitter"])
    normalise = T.Normalize(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
    return T.Compose([*geometry, jitter, T.ToTensor(), normalise])


class Finetune(Peer):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.head = LinearHead(self.width, task.stage.get("bottleneck", 0))
        crop = T.RandomResizedCrop(task.size, task.stage["views"]["scale"])
        view = _view(task, crop, *FLIPS, _turn)
        self.transform = lambda image: [view(image)]

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        (images,), _, labels = batch
        logits = self.head(self.features(self.backbone, images))
        return F.binary_cross_entropy_with_logits(logits, labels)


class DANN(Finetune):
    """The first half of a batch stands for the source, and the rest for the target."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.discriminator = Discriminator(self.width, task.stage["discriminator_width"])

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        (images,), _, labels = batch
        embedded, half = self.head.embed(self.features(self.backbone, images)), len(images) // 2
        sides = self.discriminator(reverse_gradient(embedded, 0.1))
        is_source = (torch.arange(len(images), device=self.device) < half).float()
        logits, entropy = self.head.classify(embedded[:half]), F.binary_cross_entropy_with_logits
        return entropy(logits, labels[:half]) + entropy(sides, is_source)


class Rotation(Peer):
    bank: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.head = nn.Linear(self.width, task.stage["width"])
        self.register_buffer("bank", F.normalize(torch.randn(len(task.files), task.stage["width"])))
        resize, crop = T.Resize([round(task.size * 300 / 224)] * 2), T.RandomCrop(task.size)
        upright, turned = _view(task, crop), _view(task, crop, _turn)

        def transform(image: Image.Image) -> list[Tensor]:
            image = resize(image)
            return [upright(image), turned(image)]

        self.transform = transform

    def embed_transformed(self, transformed: Tensor) -> Tensor:
        vectors: Tensor = self.head(self.features(self.backbone, transformed))
        return vectors

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        (images, transformed), index, _ = batch
        plain = F.normalize(self.head(self.features(self.backbone, images)))
        changed = F.normalize(self.embed_transformed(transformed))
        rows = len(self.bank)
        shape = (len(index), min(self.stage["negatives"], rows - 1))
        others = torch.randint(rows, shape, device=self.device)
        candidates = self.bank[torch.cat([index[:, None], others], dim=1)]
        logits = torch.einsum("vbd,bkd->vbk", torch.stack([plain, changed]), candidates)
        self.bank[index] = F.normalize(self.bank[index] + plain.detach())
        loss: Tensor = -(logits / self.stage["temperature"]).log_softmax(dim=2)[..., 0].mean()
        return loss


class Jigsaw(Rotation):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        width = task.stage["width"]
        self.tile_head, self.puzzle_head = nn.Linear(self.width, width), nn.Linear(9 * width, width)
        cell, tile = (round(task.size * length / 224) for length in (85, 64))
        whole = _view(task, T.Resize([task.size] * 2), *FLIPS)
        resize, piece = T.Resize([3 * cell] * 2), _view(task, T.RandomCrop(tile), *FLIPS)
        cells = [(x, y, x + cell, y + cell) for x, y in product((0, cell, 2 * cell), repeat=2)]

        def transform(image: Image.Image) -> list[Tensor]:
            grid = resize(image)
            tiles = [piece(grid.crop(box)) for box in random.sample(cells, len(cells))]
            return [whole(image), torch.stack(tiles)]

        self.transform = transform

    def embed_transformed(self, transformed: Tensor) -> Tensor:
        tiles = self.tile_head(self.features(self.backbone, transformed.flatten(0, 1)))
        vectors: Tensor = self.puzzle_head(tiles.reshape(len(transformed), -1))
        return vectors
