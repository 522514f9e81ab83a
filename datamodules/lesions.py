"""The DataModules: one for any domain, and one that pairs a source with a target."""

from dataclasses import replace
from math import ceil

from pytorch_lightning import LightningDataModule, Trainer

from datamodules.batches import OrderedBatches, ShuffledBatches
from datamodules.samples import Samples
from datamodules.views.plain import Views


class LesionDataModule(LightningDataModule):
    """Batches of one domain's images or features.

    `views` are for training and `plain_views` for everything else; features need neither.
    An epoch is one pass over `train` unless `epoch_steps` says otherwise.
    """

    def __init__(
        self,
        train: Samples,
        val: Samples | None = None,
        test: Samples | None = None,
        *,
        batch_size: int,
        views: Views | None = None,
        plain_views: Views | None = None,
        epoch_steps: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.train, self.val, self.test = train, val, test
        self.views, self.plain_views = views, plain_views
        self.batch_size, self.seed = batch_size, seed
        self.epoch_steps = epoch_steps or ceil(len(train) / batch_size)

    def streams(self) -> list[tuple[Samples, int]]:
        return [(self.train, min(self.batch_size, len(self.train)))]

    def train_dataloader(self) -> ShuffledBatches:
        return ShuffledBatches(self.streams(), self.views, self.epoch_steps, self.seed, self._run)

    def val_dataloader(self) -> list[OrderedBatches]:
        return [self.in_order(self.val)] if self.val else []

    def test_dataloader(self) -> list[OrderedBatches]:
        return [self.in_order(self.test)] if self.test else []

    def in_order(self, samples: Samples) -> OrderedBatches:
        run = self._run
        size = max(2, self.batch_size // run.world_size)
        device = run.strategy.root_device
        return OrderedBatches(
            samples, self.plain_views, size, device, run.global_rank, run.world_size
        )

    @property
    def _run(self) -> Trainer:
        if self.trainer is None:
            raise RuntimeError("Batches are made on a Trainer's device: pass this to one.")
        return self.trainer


class AdaptationDataModule(LesionDataModule):
    """Batches of `batch_size` labelled images followed by as many from the target's pool.

    A few labelled target images would hardly ever reach a batch among thousands from the source,
    so they get `target_share` of its labelled half. With no source they are all of it. The pool's
    labels, if it has any, stay hidden.
    """

    def __init__(
        self,
        source: Samples | None,
        pool: Samples | None,
        labelled: Samples | None = None,
        *,
        batch_size: int,
        epoch_steps: int,
        target_share: float = 0.0,
        views: Views | None = None,
        seed: int = 0,
    ) -> None:
        train = source or labelled
        if not train:
            raise ValueError("Adaptation needs labelled images, of the source or the target.")
        super().__init__(
            train, batch_size=batch_size, views=views, epoch_steps=epoch_steps, seed=seed
        )
        self.source, self.labelled = source, labelled
        self.pool = replace(pool, labels=None) if pool else None
        self.target_share = target_share

    def streams(self) -> list[tuple[Samples, int]]:
        size = self.batch_size
        share = max(1, round(self.target_share * size)) if self.source else size
        if not self.labelled:
            share = 0
        counts = [(self.source, size - share), (self.labelled, share), (self.pool, size)]
        return [(samples, count) for samples, count in counts if samples and count]
