"""The stage store. A folder with its final name is finished, and is never written again."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from datamodules.atomic import publish
from datamodules.identity import file_digest
from lesionlab.model_files import RECORD, backbone_file, damaged, read_json
from lesionlab.planning.stage import SCORING, Stage

CHECKPOINT = "resume.ckpt"
OUTPUT = "output"


class Store:
    """`runs_dir` holds `stages/` and `scores/`, and `unfinished/` for the work on either."""

    def __init__(self, runs_dir: Path) -> None:
        self.root = runs_dir

    def folder(self, stage: Stage) -> Path:
        return self.root / ("scores" if stage.kind in SCORING else "stages") / _name(stage)

    def workshop(self, stage: Stage) -> Path:
        return self.root / "unfinished" / _name(stage)

    def status(self, stage: Stage) -> str:
        if self.folder(stage).exists():
            return "reused"
        return "resumed" if (self.workshop(stage) / CHECKPOINT).exists() else "new"

    @contextmanager
    def claim(self, stage: Stage, on_wait: Callable[[], None]) -> Iterator[Path | None]:
        """Take the stage's lock and yield its workshop, or None if another job has finished it.

        When the block succeeds, the workshop's `OUTPUT` folder becomes the stage's.
        """
        workshop = self.workshop(stage)
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.root / "locks" / _name(stage))
        try:
            lock.acquire(timeout=0)
        except Timeout:
            on_wait()
            lock.acquire(poll_interval=0.25)
        try:
            if self.folder(stage).exists():
                yield None
            else:
                _clear(workshop)
                yield workshop
                self.folder(stage).parent.mkdir(exist_ok=True)
                publish(workshop / OUTPUT, self.folder(stage))
            shutil.rmtree(workshop, ignore_errors=True)
        finally:
            lock.release()


def checksums(folder: Path) -> dict[str, str]:
    """What a stage's record keeps of the files beside it."""
    return {file.name: file_digest(file) for file in sorted(folder.iterdir()) if file.is_file()}


def verify(folder: Path) -> None:
    """Refuse a finished stage whose files are no longer what it wrote."""
    if not (folder / RECORD).is_file():
        raise damaged(folder / RECORD)
    for name, written in read_json(folder / RECORD).get("checksums", {}).items():
        if not (folder / name).is_file() or file_digest(folder / name) != written:
            raise damaged(folder / name)


def verify_model(folder: Path) -> None:
    """The same for a model, whose backbone may be in an earlier stage's folder."""
    for home in {folder.resolve(), backbone_file(folder).parent.resolve()}:
        verify(home)


def _name(stage: Stage) -> str:
    return f"{stage.name}-{stage.key}"


def _clear(workshop: Path) -> None:
    """Remove what a killed attempt was in the middle of writing."""
    shutil.rmtree(workshop / OUTPUT, ignore_errors=True)
    (workshop / OUTPUT).mkdir(parents=True)
    for draft in workshop.glob(".*.tmp"):
        draft.unlink()
