"""Arrays of one shape, kept under content keys in immutable memory-mapped shards."""

import json
import shutil
import uuid
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import DTypeLike, NDArray

from datamodules.atomic import replacing, write_text
from datamodules.errors import UserError

SHARD_ROWS = 1024
Array = NDArray[Any]


class Mapped:
    """Rows of a `Shards`, indexed like an array but read from disk only when taken."""

    def __init__(self, shards: list[Array], places: Array, shape: tuple[int, ...], dtype: Any):
        self._shards, self._places, self.dtype = shards, places, dtype
        self.shape = (len(places), *shape)
        self.nbytes = prod(self.shape) * dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, indices: Array | slice) -> Array:
        places = self._places[indices]
        taken = np.empty((len(places), *self.shape[1:]), self.dtype)
        for at, (shard, row) in enumerate(places.tolist()):
            taken[at] = self._shards[shard][row]
        return taken


class Shards:
    """A cache that any number of jobs can share.

    A shard is a file of raw rows and, written after it, a list of their keys. One that a crash or
    a fault left incomplete does not count, so its rows are made again.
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
                self._write(first, islice(rows, SHARD_ROWS - 1))

    def rows(self, keys: Sequence[str]) -> Mapped:
        index = self._index()
        files = sorted({index[key][0] for key in keys})
        number = {file: at for at, file in enumerate(files)}
        places = np.array([(number[index[key][0]], index[key][1]) for key in keys], np.int64)
        shards = [np.asarray(np.memmap(file, self.dtype, "r")) for file in files]
        shaped = [shard.reshape(-1, *self.shape) for shard in shards]
        return Mapped(shaped, places.reshape(-1, 2), self.shape, self.dtype)

    def _write(self, first: tuple[str, Array], rest: Iterable[tuple[str, Array]]) -> None:
        file, keys = self.folder / f"{uuid.uuid4().hex}.rows", [first[0]]
        with replacing(file) as draft, draft.open("wb") as stream:
            stream.write(first[1].astype(self.dtype, copy=False).tobytes())
            for key, row in rest:
                stream.write(row.astype(self.dtype, copy=False).tobytes())
                keys.append(key)
        write_text(file.with_suffix(".keys"), json.dumps(keys))

    def _index(self) -> dict[str, tuple[str, int]]:
        index = {}
        for listing in sorted(self.folder.glob("*.keys")):
            file = listing.with_suffix(".rows")
            try:
                keys = json.loads(listing.read_bytes())
                whole = file.stat().st_size == len(keys) * self.row_bytes
            except (FileNotFoundError, ValueError):
                continue
            if whole:
                name = str(file)
                index.update({key: (name, row) for row, key in enumerate(keys)})
        return index
