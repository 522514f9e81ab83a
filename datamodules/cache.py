"""The image cache: every image decoded, cropped and resized once, for all jobs."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from datamodules.errors import UserError
from datamodules.identity import require_unchanged
from datamodules.images import Preparation
from datamodules.loops import Track, in_parallel, untracked
from datamodules.shards import Array, Mapped, Shards


class ImageCache:
    """Serves rows of an identified manifest as uint8 (size, size, 3) squares."""

    def __init__(self, folder: Path, preparation: Preparation) -> None:
        self.preparation = preparation
        size = preparation.size
        name = f"{preparation.crop}-{size}-{preparation.margin}"
        self.shards = Shards(folder / name, (size, size, 3), np.uint8)

    def keys(self, rows: pd.DataFrame) -> list[str]:
        return content_keys(rows, self.preparation.crop)

    def fill(self, rows: pd.DataFrame, track: Track = untracked) -> list[str]:
        """Cache every image that can be read. Returns a message for each one that cannot."""
        keys = self.keys(rows)
        columns = (rows[name].tolist() for name in ("path", "digest", "mask", "mask_digest"))
        files = dict(zip(keys, zip(*columns, strict=True), strict=True))
        broken: list[str] = []

        def prepare(key: str) -> tuple[str, Array] | None:
            path, digest, mask, mask_digest = files[key]
            try:
                pixels = self.preparation(Path(path), Path(mask) if mask else None)
            except UserError as error:
                broken.append(str(error))
                return None
            require_unchanged(path, digest)
            if self.preparation.crop == "mask":
                require_unchanged(mask, mask_digest)
            return key, pixels

        def make(missing: list[str]) -> Iterable[tuple[str, Array]]:
            return filter(None, track(in_parallel(prepare, missing), len(missing), "caching"))

        self.shards.fill(keys, make)
        return sorted(broken)

    def images(self, rows: pd.DataFrame, track: Track = untracked) -> Mapped:
        if broken := self.fill(rows, track):
            listed = "\n  ".join(broken[:10])
            raise UserError(
                f"{len(broken)} of the images cannot be used. Replace them or leave them out; "
                f"`lesionlab data check` lists them all.\n  {listed}"
            )
        return self.shards.rows(self.keys(rows))


def content_keys(rows: pd.DataFrame, crop: str) -> list[str]:
    """For each row, what its cached pixels depend on."""
    keys = rows["digest"] + rows["mask_digest"] if crop == "mask" else rows["digest"]
    return list(keys.tolist())
