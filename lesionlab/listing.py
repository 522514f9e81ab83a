"""What a runs folder holds, and how much room each part takes."""

import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from rich.filesize import decimal

from datamodules.errors import UserError
from lesionlab.console import duration, say, show_table
from lesionlab.model_files import RECORD, read_json
from lesionlab.store import CHECKPOINT


def show_stages(runs_dir: Path) -> None:
    if not any((runs_dir / part).is_dir() for part in ("stages", "unfinished")):
        raise UserError(f"{runs_dir} holds no stages. Give the folder that runs_dir= named.")
    stages = sorted(_folders(runs_dir / "stages"), key=lambda folder: folder.stat().st_mtime)
    show_table(["stage", "after", "seed", "took", "finished", "size"], map(_stage, stages))
    if unfinished := _folders(runs_dir / "unfinished"):
        rows = (
            [x.name, "its checkpoint" if (x / CHECKPOINT).exists() else "the start", _size(x)]
            for x in unfinished
        )
        show_table(["unfinished", "goes on from", "size"], rows)
    parts = [x for x in _folders(runs_dir) if x.name not in ("cache", "locks")]
    parts += _folders(runs_dir / "cache")
    show_table(["folder", "size"], ([x.relative_to(runs_dir), _size(x)] for x in parts))
    say(f"{len(stages)} stages; {runs_dir} takes {_size(runs_dir)} in all.")


def _stage(folder: Path) -> list[object]:
    finished = f"{datetime.fromtimestamp(folder.stat().st_mtime):%Y-%m-%d %H:%M}"
    try:
        record = read_json(folder / RECORD)
        seed, took = record["settings"].get("seed", ""), duration(record["seconds"])
    except (UserError, FileNotFoundError, KeyError):
        return [folder.name, "(cannot be read)", "", "", finished, _size(folder)]
    after = "".join(f"{x['name']}-{x['key']}" for x in record.get("lineage", [])[-2:-1])
    return [folder.name, after, seed, took, finished, _size(folder)]


def _folders(parent: Path) -> list[Path]:
    return sorted(filter(Path.is_dir, parent.glob("*")))


def _size(folder: Path) -> str:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # a running job has moved it
                total += Path(parent, name).lstat().st_size
    return decimal(total)
