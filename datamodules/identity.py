"""Which rows show the same bytes, lesion or patient."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from datamodules.atomic import write_text
from datamodules.errors import UserError
from datamodules.loops import Track, in_parallel, untracked

_ISIC_ID = re.compile(r"ISIC_\d{7}", re.IGNORECASE)


def identify(rows: pd.DataFrame, memory: Path, track: Track = untracked) -> pd.DataFrame:
    """Add `digest`, `mask_digest` and `group` to a manifest. A missing file's digest is "".

    Rows whose files are missing still join their groups, so finding them later moves nothing.
    """
    known = digests([*rows["path"].tolist(), *rows["mask"].tolist()], memory, track)
    rows = rows.assign(
        digest=[known.get(path, "") for path in rows["path"].tolist()],
        mask_digest=[known.get(path, "") for path in rows["mask"].tolist()],
    )
    rows.loc[rows["digest"] == "", "path"] = ""
    return rows.assign(group=_groups(marks(rows)))


def marks(rows: pd.DataFrame) -> list[list[str]]:
    """For each row, the names by which a related image is known, in this or any other set."""
    columns = (rows[name].tolist() for name in ("patient", "lesion", "id", "digest"))
    found = []
    for patient, lesion, name, digest in zip(*columns, strict=True):
        isic = _ISIC_ID.search(name)
        named = [("a", patient), ("b", lesion), ("c", isic and isic[0].upper()), ("d", digest)]
        found.append([f"{rank}:{value}" for rank, value in named if value])
    return found


def digests(paths: Iterable[str], memory: Path, track: Track = untracked) -> dict[str, str]:
    """The hash of each file that exists, remembered in `memory` by its size and times."""
    try:
        remembered = dict(json.loads(memory.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        remembered = {}
    stamps = {}
    for path in filter(None, dict.fromkeys(paths)):
        try:
            stat = Path(path).stat()
        except FileNotFoundError:
            continue
        stamps[path] = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    new = [path for path, stamp in stamps.items() if remembered.get(path, [])[:-1] != stamp]
    if new:
        hashes = track(in_parallel(file_digest, new), len(new), f"hashing {len(new):,} files")
        remembered |= {path: [*stamps[path], x] for path, x in zip(new, hashes, strict=True)}
        write_text(memory, json.dumps(remembered))
    return {path: remembered[path][-1] for path in stamps}


def file_digest(path: str | Path) -> str:
    with Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:32]


def require_unchanged(path: str | Path, digest: str) -> None:
    """Call this after reading a file, and before storing anything under the hash it had earlier."""
    if file_digest(path) != digest:
        raise UserError(
            f"{path} was changed after this command began. Repeat the command to use the file as "
            "it is now."
        )


def _groups(marked: list[list[str]]) -> list[str]:
    """Join rows that share a mark. A group is named by its first patient, else first lesion."""
    parent: dict[str, str] = {}

    def root(mark: str) -> str:
        while (above := parent.setdefault(mark, mark)) != mark:
            parent[mark] = parent[above]
            mark = parent[mark]
        return mark

    for row in marked:
        roots = [root(mark) for mark in row]
        parent.update(dict.fromkeys(roots, min(roots)))
    kinds = {"a": "patient ", "b": "lesion "}
    return [kinds[name[0]] + name[2:] for name in (root(row[0]) for row in marked)]
