"""ISIC 2017 for a plain `Trainer`, outside the application."""

from pathlib import Path

from datamodules.cache import ImageCache
from datamodules.errors import UserError, some
from datamodules.identity import identify
from datamodules.images import Preparation
from datamodules.lesions import LesionDataModule
from datamodules.samples import Samples
from datamodules.sources import isic2017
from datamodules.views.plain import Views


class ISIC2017DataModule(LesionDataModule):
    """The official training, validation and test sets of the copy in `root`."""

    def __init__(
        self,
        root: Path,
        cache_dir: Path,
        preparation: Preparation,
        *,
        batch_size: int,
        views: Views,
        plain_views: Views,
        seed: int = 0,
    ) -> None:
        found = isic2017.read(
            required=[isic2017.NAME], optional=[], root=str(root), url=None, download=False
        )
        rows = identify(found.rows, cache_dir / "digests.json")
        if absent := rows.loc[rows["path"] == "", "id"].tolist():
            raise UserError(f"{root} lacks the images {some(absent)}. Complete the copy.")
        cache = ImageCache(cache_dir / "images", preparation)
        parts = (rows[rows["split"] == split] for split in ("train", "val", "test"))
        train, val, test = (Samples(cache.images(p), p["label"].to_numpy()) for p in parts)
        super().__init__(
            train, val, test, batch_size=batch_size, views=views, plain_views=plain_views, seed=seed
        )
