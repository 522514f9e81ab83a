"""Copies the model that `init=` names into the store."""

from pathlib import Path

from lesionlab.model import copy_model
from lesionlab.stages.work import Machine, Work


def run(work: Work, machine: Machine) -> None:
    copy_model(Path(work.unkeyed["folder"]), work.output)
