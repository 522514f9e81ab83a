"""Writes a stage's model as a folder that can leave the machine."""

import shutil
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlparse

from datamodules.atomic import replacing
from datamodules.errors import UserError
from datamodules.images import Preparation
from lesionlab import model_files as files
from lesionlab.bundle.calibration import calibrate
from lesionlab.bundle.card import CARD, model_card
from lesionlab.bundle.choice import Choice, choose
from lesionlab.bundle.decision import Decision, write_decision
from lesionlab.console import say
from lesionlab.results.records import ONE_CLASS
from lesionlab.store import checksums, verify, verify_model

SYNTHETIC = "SYNTHETIC: this model comes from generated images. Its scores say nothing about skin."
WITHHELD = "(withheld)"


def export(source: Path, out: Path, sensitivity: float, *, onnx: bool = False) -> None:
    _check(out, sensitivity, onnx)
    choice = choose(source)
    say(f"Exporting {choice.stage.name}, {choice.reason}.")
    try:
        with replacing(out.resolve()) as draft:
            draft.mkdir()
            _write(choice, draft, sensitivity, onnx)
    except FileNotFoundError as error:
        raise UserError(
            f"{error.filename} is missing, and the export needs it. Put it back."
        ) from error
    say(f"Saved in {out}. Read {CARD} there before you use the model.")


def _check(out: Path, sensitivity: float, onnx: bool) -> None:
    if not 0 < sensitivity < 1:
        raise UserError("--sensitivity must be above 0 and below 1, such as 0.9 for 90%.")
    if out.exists() and (not out.is_dir() or any(out.iterdir()) or out.samefile(Path.cwd())):
        raise UserError(f"{out} is in use, and an export replaces nothing. Choose a new --out.")
    if onnx and not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise UserError(
            "--onnx needs lesionlab's onnx extra. In its source folder, run: pip install '.[onnx]'"
        )


def _write(choice: Choice, folder: Path, sensitivity: float, onnx: bool) -> None:
    from lesionlab.model import copy_model  # torch takes seconds, which a refusal need not wait for

    verify_model(choice.stage)
    for evaluation in choice.job.evaluations if choice.job else ():
        verify((choice.runs_dir / evaluation.predictions).parent)
    record = files.read_json(choice.stage / files.RECORD)
    lineage = [step | {"settings": _portable(step["settings"])} for step in record["lineage"]]
    synthetic = any("synthetic" in step["datasets"] for step in lineage)
    synthetic |= bool(choice.job and choice.job.synthetic)
    fit = calibrate(choice.runs_dir, choice.job, sensitivity)
    one_class = bool(choice.job and ONE_CLASS in choice.job.notes)
    warnings = [SYNTHETIC] * synthetic + [ONE_CLASS] * one_class + list(fit.warnings)
    decision = Decision(
        fit.slope, fit.intercept, fit.threshold, fit.sensitivity, synthetic, warnings
    )
    for fact in fit.facts:
        say(fact)
    for warning in warnings:
        say(warning, "yellow")

    copy_model(choice.stage, folder)
    if choice.job and record["kind"] == "init":
        # Such a stage keeps its origin's preparation, but was scored with the job's.
        data, crop = choice.job.config["data"], choice.job.crop
        used = Preparation.of(data["size"], crop, data["margin"])
        files.write_json(
            folder / files.MODEL, files.describe(folder) | {"preparation": asdict(used)}
        )
    # Only the network is checked on loading: the other files may be deleted or edited.
    kept = {"lineage": lineage, "libraries": record["libraries"], "checksums": checksums(folder)}
    files.write_json(folder / files.RECORD, kept)
    shutil.copyfile(choice.stage / files.SEEN, folder / files.SEEN)
    write_decision(folder, decision)
    if onnx:
        from lesionlab.bundle.onnx_graph import write_onnx

        say(f"The ONNX graph's logits are within {write_onnx(folder):.1e} of torch's.")
    (folder / CARD).write_text(model_card(folder, choice, fit.facts), encoding="utf-8")


def _portable(setting: Any, key: str = "") -> Any:
    """Settings without the paths and addresses that a user may have put in them."""
    if isinstance(setting, dict):
        return {name: _portable(x, name) for name, x in setting.items()}
    if isinstance(setting, list):
        return [_portable(x) for x in setting]
    if isinstance(setting, str) and "/" in setting:
        return PurePosixPath(urlparse(setting).path).name if key == "weights" else WITHHELD
    return setting
