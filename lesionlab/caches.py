"""Where the caches are. One that other code would fill differently is another cache."""

from pathlib import Path

import pandas as pd

from datamodules.cache import ImageCache
from datamodules.images import Preparation
from lesionlab.config.source_code import code_digest
from lesionlab.console import say


def images(cache_dir: Path) -> Path:
    return cache_dir / "images" / code_digest(["datamodules.images"])


def announced(cache_dir: Path, preparation: Preparation, rows: pd.DataFrame) -> ImageCache:
    """The image cache, after saying how much disk these rows will take in it."""
    cache = ImageCache(images(cache_dir), preparation)
    if count := len(cache.shards.missing(cache.keys(rows))):
        megabytes = count * cache.shards.row_bytes / 1e6
        say(f"Caching {count:,} images takes {megabytes:,.0f} MB in {cache_dir}.")
    return cache


def features(cache_dir: Path) -> Path:
    made_by = ["datamodules.images", "lightning_modules.components.features"]
    return cache_dir / "features" / code_digest(made_by)


def digests(cache_dir: Path) -> Path:
    return cache_dir / "digests.json"
