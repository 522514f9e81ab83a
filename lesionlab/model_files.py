"""The files of a stored model, in a stage's folder or an exported one. Needs no torch."""

import json
from pathlib import Path
from typing import Any

from datamodules.errors import UserError

FORMAT = 2
MODEL = "model.json"
BACKBONE = "backbone.safetensors"
HEAD = "head.safetensors"
DISCRIMINATOR = "discriminator.safetensors"
SEEN = "seen.safetensors"
RECORD = "stage.json"
QUERIES = "queries.json"
PREDICTIONS = "predictions.csv"
CALIBRATION = "calibration.csv"
SHAPE = ("name", "size", "pooling", "depth")  # the arguments that rebuild a backbone


def read_json(path: Path) -> dict[str, Any]:
    """A record of ours, which carries the version of its format."""
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        newer = record["format"] > FORMAT
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(path) from error
    if newer:
        raise UserError(f"{path.parent} was written by a newer lesionlab. Upgrade to read it.")
    return record


def write_json(path: Path, record: dict[str, Any]) -> None:
    path.write_text(json.dumps({**record, "format": FORMAT}, indent=1), encoding="utf-8")


def describe(folder: Path) -> dict[str, Any]:
    """`backbone`, `head` and `preparation`. A stage that left its backbone alone names, as
    `backbone.stage`, the folder beside it that has the weights."""
    if not (folder / MODEL).is_file():
        raise UserError(
            f"{folder} holds no model. Give an exported model, or a folder in RUNS_DIR/stages; "
            "`lesionlab stages RUNS_DIR` lists those."
        )
    record = read_json(folder / MODEL)
    if record["format"] == 1:
        record["backbone"]["depth"] = None
    return record


def backbone_file(folder: Path) -> Path:
    stage = describe(folder)["backbone"]["stage"]
    file = (folder.resolve().parent / stage if stage else folder) / BACKBONE
    if not file.is_file():
        raise UserError(f"{file} is missing, and {folder.name} needs it. Put it back.")
    return file


def files_of(folder: Path) -> list[Path]:
    """The weights of the model in a folder."""
    own = [folder / HEAD, folder / DISCRIMINATOR]
    return [backbone_file(folder), *filter(Path.exists, own)]


def damaged(path: Path) -> UserError:
    return UserError(
        f"{path} is damaged. Restore it, or delete {path.parent} and make it again by repeating "
        "its command."
    )
