"""The files that the cells of a user's table name."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path

import pandas as pd

from datamodules.errors import UserError, some
from datamodules.sources.files import MASK, Files, bare_id


class _Index:
    """Paths by their last parts, less case and extension. Thousands may be named 1.jpg."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = [(path, _key(path)) for path in dict.fromkeys(paths)]
        self._by_depth: dict[int, dict[str, list[str]]] = {}

    def ending(self, name: str) -> list[str]:
        """The paths that end in `name`. An absolute one can only match whole."""
        depth = 0 if name.startswith("/") else name.count("/") + 1
        if depth not in self._by_depth:
            index = self._by_depth[depth] = defaultdict(list)
            for path, key in self._paths:
                index["/".join(key.split("/")[-depth:])].append(path)
        return self._by_depth[depth].get(_key(name), [])


class Locator:
    """Looks among `files`, and relative to `home`, the folder of the table."""

    def __init__(self, files: Files, home: Path) -> None:
        self._files, self._home = files, home
        beside = []
        if files.folder != home:
            with suppress(OSError):
                beside = [str(path) for path in home.iterdir() if bare_id(path.name) != path.name]
        self._index = _Index([*_paths(files), *beside])

    def place(self, rows: pd.DataFrame, table: Path) -> pd.DataFrame:
        """`rows` with the files of `id` and `mask` in `path` and `mask`."""
        named = rows["mask"][rows["mask"] != ""]
        masks = {row: self._one(typed, table, row, exact=True) for row, typed in named.items()}
        if lost := [f"{named[row]} (row {row})" for row, path in masks.items() if not path]:
            raise UserError(
                f"These masks of {table} were not found: {some(lost)}. Correct or clear the cells."
            )
        taken = set(masks.values())
        paths = {row: self._one(typed, table, row, taken) for row, typed in rows["id"].items()}
        masks = {row: masks.get(row) or self.mask(path) for row, path in paths.items()}
        return rows.assign(path=list(paths.values()), mask=list(masks.values()))

    def mask(self, image: str) -> str:
        """X_segmentation.png beside X.jpg, or anywhere if no other image is named X."""
        folder, _, name = image.rpartition("/")
        stem = name.rpartition(".")[0]
        masks = self._index.ending(stem + MASK) if stem else []
        if len(masks) > 1 or (masks and len(self._index.ending(name)) > 1):
            masks = self._index.ending(f"{folder}/{stem}{MASK}")
        return next(iter(masks), "")

    def _one(
        self, typed: str, table: Path, row: int, masks: Collection[str] = (), *, exact: bool = False
    ) -> str:
        name = typed.replace("\\", "/")
        paths = self._matches(name, self._index)
        if not paths and self._files.folder != self._home:
            paths = self._matches(name, self._around_table)
        paths = [path for path in paths if path not in masks]
        last = name.rpartition("/")[2]
        if len(paths) > 1 or exact:
            same = [path for path in paths if _fold(path).endswith(_fold(f"/{last}"))]
            # A missing mask X.png must not fall back on the image X.jpg.
            paths = same if same or (exact and bare_id(last) != last) else paths
        if len(paths) > 1:
            paths = [path for path in paths if last in (Path(path).name, Path(path).stem)] or paths
        if len(paths) > 1:
            raise UserError(
                f"{table}, row {row}: '{typed}' could be {some(paths)}. Write its path from the "
                "table's folder, starting with ./, or set data.images= to the right folder."
            )
        return next(iter(paths), "")

    def _matches(self, name: str, index: _Index) -> list[str]:
        if "/" not in name:
            return index.ending(name)
        for base in (self._home, self._files.folder):
            path = posixpath.normpath(posixpath.join(base, name))
            if found := index.ending(path):
                return found
            # Unlike Path.is_file, this does not raise on a name that is too long.
            if os.path.isfile(path):  # noqa: PTH113
                return [path]
        parts = posixpath.normpath(name).split("/")
        if not re.match(r"/|[A-Za-z]:/", name):
            return index.ending("/".join(parts))
        # A path on another computer. Never go by the name alone: A/1.jpg is not B/1.jpg.
        tails = (f"{self._files.folder}/{'/'.join(parts[at:])}" for at in range(1, len(parts)))
        return next(filter(None, map(index.ending, tails)), [])

    @cached_property
    def _around_table(self) -> _Index:
        # Scanned only when needed, since the table may lie in a home folder.
        return _Index(_paths(Files(self._home)))


def _paths(files: Files) -> Iterable[str]:
    return chain(*files.images.values(), *files.masks.values())


def _key(path: str) -> str:
    return _fold(bare_id(path))


def _fold(name: str) -> str:
    # Windows ignores case, and macOS stores é as two characters.
    return unicodedata.normalize("NFC", name).casefold()
