"""Copies the model that `init=` names into the store."""

from pathlib import Path

from datamodules.identity import require_unchanged
from lesionlab.model import copy_model
from lesionlab.model_files import SEEN, files_of
from lesionlab.stages.work import Machine, Work


def run(work: Work, machine: Machine) -> None:
    folder = Path(work.unkeyed["folder"])
    copy_model(folder, work.output)
    for file, digest in zip(
        [*files_of(folder), folder / SEEN], work.settings["files"], strict=True
    ):
        require_unchanged(file, digest)
