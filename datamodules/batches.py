"""Batches gathered straight from the cache, with no worker processes.

A batch holds its views, the `index` of each sample and the `label` of the labelled ones, which
come first. Each rank takes an equal share of a batch, whose stated size is the global one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from datamodules.samples import Samples, to_device
from datamodules.shards import Array
from datamodules.views.plain import Views

if TYPE_CHECKING:  # prediction uses these batches, and starts sooner without Lightning
    from pytorch_lightning import Trainer

Batch = dict[str, Tensor]


@dataclass(frozen=True)
class ShuffledBatches:
    """`steps` batches an epoch, each with a fixed count from every stream of samples.

    A stream starts over when it runs out, so no batch is short. Every step reseeds torch from
    the seed, epoch, step and rank: views, dropout and negatives then survive a resume.
    """

    streams: Sequence[tuple[Samples, int]]
    views: Views | None
    steps: int
    seed: int
    trainer: "Trainer"

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[Batch]:
        epoch, rank = self.trainer.current_epoch, self.trainer.global_rank
        ranks, device = self.trainer.world_size, self.trainer.strategy.root_device
        fewest = 2 if len(self.streams) == 1 else 1  # BatchNorm cannot train on one image
        orders = []
        for stream, (samples, count) in enumerate(self.streams):
            order = np.random.default_rng([self.seed, epoch, stream]).permutation(len(samples))
            each = max(ceil(count / ranks), fewest)
            orders.append(np.resize(order, (self.steps, ranks, each))[:, rank])
        for step in range(self.steps):
            seed = int(np.random.SeedSequence([self.seed, epoch, step, rank]).generate_state(1)[0])
            if device.type == "cpu":
                torch.default_generator.manual_seed(seed)  # far quicker than seeding all devices
            else:
                torch.manual_seed(seed)
            picks = [(s, order[step]) for (s, _), order in zip(self.streams, orders, strict=True)]
            yield _gather(picks, self.views, device)


@dataclass(frozen=True)
class OrderedBatches:
    """Every sample in order. Ranks get equal counts, so `index` may repeat a few."""

    samples: Samples
    views: Views | None
    size: int
    device: torch.device
    rank: int = 0
    ranks: int = 1

    def __len__(self) -> int:
        return ceil(ceil(len(self.samples) / self.ranks) / self.size)

    def __iter__(self) -> Iterator[Batch]:
        each = ceil(len(self.samples) / self.ranks)
        mine = np.resize(np.arange(len(self.samples)), (self.ranks, each))[self.rank]
        for start in range(0, each, self.size):
            yield _gather(
                [(self.samples, mine[start : start + self.size])], self.views, self.device
            )


def _gather(picks: list[tuple[Samples, Array]], views: Views | None, device: torch.device) -> Batch:
    parts = [samples.take(indices, device) for samples, indices in picks]
    inputs = parts[0] if len(parts) == 1 else torch.cat(parts)
    batch = views(inputs, torch.default_generator) if views else {"inputs": inputs}
    batch["index"] = to_device(np.concatenate([indices for _, indices in picks]), device)
    labels = [samples.labels[at] for samples, at in picks if samples.labels is not None]
    if labels:
        batch["label"] = to_device(np.concatenate(labels).astype(np.float32), device)
    return batch
