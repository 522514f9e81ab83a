"""Where the caches are. One that other code would fill differently is another cache."""

from pathlib import Path

from lesionlab.config.source_code import code_digest


def images(cache_dir: Path) -> Path:
    return cache_dir / "images" / code_digest(["datamodules.images"])


def features(cache_dir: Path) -> Path:
    made_by = ["datamodules.images", "lightning_modules.components.features"]
    return cache_dir / "features" / code_digest(made_by)


def digests(cache_dir: Path) -> Path:
    return cache_dir / "digests.json"
