"""The image cache: every image decoded, cropped and resized once, for all jobs."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from datamodules.errors import UserError
from datamodules.images import Preparation
from datamodules.shards import Array, Mapped, Shards

T = TypeVar("T")
R = TypeVar("R")
# Wraps a long loop to show its progress: (items, how many, what is being done) -> items.
Track = Callable[[Iterable[Any], int, str], Iterable[Any]]


def untracked(items: Iterable[T], total: int, doing: str) -> Iterable[T]:
    return items


def in_parallel(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map` on a thread for each core, never far ahead of its reader, so memory stays bounded."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(cores) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 16 * (cores or 1):
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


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
        files = dict(zip(keys, zip(rows["path"], rows["mask"], strict=True), strict=True))
        broken: list[str] = []

        def prepare(key: str) -> tuple[str, Array] | None:
            path, mask = files[key]
            try:
                return key, self.preparation(Path(path), Path(mask) if mask else None)
            except UserError as error:
                broken.append(str(error))
                return None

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
