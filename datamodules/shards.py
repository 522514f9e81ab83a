"""Arrays of one shape, kept under content keys in immutable memory-mapped shards."""

import json
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain, islice
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock
from numpy.typing import DTypeLike, NDArray

from datamodules.atomic import replacing, write_text
from datamodules.errors import UserError

SHARD_ROWS = 1024
Array = NDArray[Any]


class Place(NamedTuple):
    file: Path
    row: int
    checksum: int


class Mapped:
    """Rows of a `Shards`, indexed like an array but read from disk only when taken.

    A row is checked the first time, when it has to be read anyway.
    """

    def __init__(self, places: list[Place], shape: tuple[int, ...], dtype: Any) -> None:
        self._places, self.dtype = places, dtype
        self._shards = {
            file: np.asarray(np.memmap(file, dtype, "r")).reshape(-1, *shape)
            for file in {place.file for place in places}
        }
        self._numbers, self._checked = np.arange(len(places)), set[int]()
        self.shape = (len(places), *shape)
        self.nbytes = prod(self.shape) * dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, indices: Array | slice) -> Array:
        numbers = self._numbers[indices].tolist()
        taken = np.empty((len(numbers), *self.shape[1:]), self.dtype)
        for at, number in enumerate(numbers):
            file, row, checksum = self._places[number]
            taken[at] = self._shards[file][row]
            if number not in self._checked and zlib.crc32(taken[at]) != checksum:
                file.unlink(missing_ok=True)
                raise UserError(
                    f"The cache's file {file} is damaged. Repeat the command, which makes it again."
                )
            self._checked.add(number)
        return taken


class Shards:
    """A cache that any number of jobs can share.

    A shard is a file of raw rows and, written after it, a list of their keys and checksums. One
    that a crash or a fault left incomplete does not count, so its rows are made again.
    """

    def __init__(self, folder: Path, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.folder, self.shape, self.dtype = folder, shape, np.dtype(dtype)
        self.row_bytes = prod(shape) * self.dtype.itemsize

    def missing(self, keys: Iterable[str]) -> list[str]:
        index = self._index()
        return [key for key in dict.fromkeys(keys) if key not in index]

    def fill(
        self, keys: Sequence[str], make: Callable[[list[str]], Iterable[tuple[str, Array]]]
    ) -> None:
        """Store what `make` yields for the keys that are missing. Jobs take turns."""
        if not self.missing(keys):
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / "lock"):
            for leftover in self.folder.glob(".*.tmp"):
                leftover.unlink()
            missing = self.missing(keys)
            needed, free = len(missing) * self.row_bytes, shutil.disk_usage(self.folder).free
            if needed > free:
                raise UserError(
                    f"The cache needs {needed / 1e9:.1f} GB in {self.folder}, which has "
                    f"{free / 1e9:.1f} GB free. Make room, or set cache_dir= to another disk."
                )
            rows = iter(make(missing) if missing else ())
            for first in rows:
                self._write(chain([first], islice(rows, SHARD_ROWS - 1)))

    def rows(self, keys: Sequence[str]) -> Mapped:
        index = self._index()
        return Mapped([index[key] for key in keys], self.shape, self.dtype)

    def _write(self, rows: Iterable[tuple[str, Array]]) -> None:
        file, listed = self.folder / f"{uuid.uuid4().hex}.rows", {}
        with replacing(file) as draft, draft.open("wb") as stream:
            for key, row in rows:
                raw = row.astype(self.dtype, copy=False).tobytes()
                stream.write(raw)
                listed[key] = zlib.crc32(raw)
        write_text(file.with_suffix(".keys"), json.dumps(listed))

    def _index(self) -> dict[str, Place]:
        index: dict[str, Place] = {}
        for listing in sorted(self.folder.glob("*.keys")):
            file = listing.with_suffix(".rows")
            with suppress(FileNotFoundError, ValueError, AttributeError):
                listed = json.loads(listing.read_bytes()).items()
                if file.stat().st_size == len(listed) * self.row_bytes:
                    index |= {key: Place(file, at, crc) for at, (key, crc) in enumerate(listed)}
        return index
