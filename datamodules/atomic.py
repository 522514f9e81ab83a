"""Writes that a crash cannot leave half done: beside the destination, then fsync and rename."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(destination: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at. It becomes `destination` if the block succeeds."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    draft = destination.with_name(f".{destination.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield draft
        publish(draft, destination)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):  # a failed write names no file
            error.filename = str(destination)
        raise
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def publish(draft: Path, destination: Path) -> None:
    """Flush a finished file or folder to disk, then give it its final name."""
    for path in [*draft.rglob("*"), draft]:
        _flush(path)
    draft.replace(destination)
    _flush(destination.parent)


def write_text(destination: Path, text: str) -> None:
    with replacing(destination) as draft:
        draft.write_text(text, encoding="utf-8")


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
