"""The plan that a run prints first, and the results that it prints last."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lesionlab.config.settings import Settings
from lesionlab.console import say, show_table
from lesionlab.model_files import damaged
from lesionlab.planning.stage import SCORING, Stage
from lesionlab.planning.start import backbone_name
from lesionlab.planning.study import Study
from lesionlab.results.records import read_result
from lesionlab.results.writing import TABLE
from lesionlab.store import Store


def show_study(settings: Settings, study: Study) -> None:
    facts = {
        "data": settings["data"]["name"],
        "source": study.source or "none",
        "target": study.target,
        "backbone": backbone_name(settings),
        "budget": settings["budget"]["name"],
        "crop": study.preparation.crop,
        "label_fraction": settings["label_fraction"],
        "seed": settings["seed"],
    }
    stated = ", ".join(f"{key} {value}" for key, value in facts.items() if value is not None)
    say(f"{settings['name']}: {stated}", "bold")
    counts = (f"{name} {found:,}/{listed:,}" for name, (found, listed) in study.coverage.items())
    say(f"Images found: {', '.join(counts)}")
    for note in study.notes:
        say(note, "yellow")


def show_plan(stages: Iterable[Stage], store: Store, unplanned: int = 0) -> None:
    """A line for each stage. Rounds, folds and scores of one status share a line."""
    lines: dict[tuple[str, str], list[Stage]] = {}
    for stage in stages:
        lines.setdefault((stage.name, store.status(stage)), []).append(stage)
    rows: list[list[object]] = []
    for (name, status), alike in lines.items():
        steps, first = sum(stage.steps for stage in alike), alike[0]
        sizes = ({role: len(part) for role, part in x.rows.items()} for x in alike)
        images = max(sizes, key=lambda counts: sum(counts.values()))
        reads = "" if first.kind in SCORING else ", ".join(f"{n:,} {x}" for x, n in images.items())
        folder = store.folder(first).name if len(alike) == 1 else f"{len(alike)} of them"
        rows.append([name, status, f"{steps:,}" if steps else "", reads, folder])
    if unplanned:
        rows.append(["rounds", "new", "", "", f"up to {unplanned} more, each scored"])
    show_table(["stage", "plan", "steps", "images", "stored as"], rows)


def show_result(folder: Path, shown: list[str]) -> None:
    """`shown` are notes that need no repeating."""
    result = read_result(folder)
    lines = _lines(folder / TABLE, len(result.evaluations))
    marks = ["SYNTHETIC data"] * result.synthetic + [f"budget {result.budget}"]
    marks += ["transductive"] * (result.protocol == "transductive")
    say(f"Results of {result.experiment} ({', '.join(marks)}), with 95% intervals", "bold")
    header = ["stage", "domain", "split", "n", "positives", "ROC AUC", "PR AUC", "accuracy"]
    show_table(header, lines)
    left_out = [x for x in result.evaluations if x.left_out and x.model == result.model]
    notes = [note for note in result.notes if note not in shown] + [
        f"{x.left_out} of {x.domain}'s {x.split} images are not scored: the model or an ancestor "
        "trained on them or on their group."
        for x in left_out
    ]
    if left_out and result.config["init"] and result.data == "table":
        notes.append(
            "If that model is another clinic's, and only the ids are alike, give your own a name "
            "with data.domain=."
        )
    if result.leans_on_validation:
        notes.append("Early stopping still used every label of the validation set.")
    for note in notes:
        say(note, "yellow" if re.search("WORSE|collapsed|ONE CLASS", note) else None)
    say(f"Saved in {folder}")


def _lines(table: Path, count: int) -> list[list[str]]:
    try:
        with table.open(encoding="utf-8", newline="") as stream:
            rows = list(csv.DictReader(stream))
        if len(rows) == count:
            return [_line(row) for row in rows if row["n"] != "0" or row["split"] == "test"]
    except (FileNotFoundError, csv.Error, ValueError, KeyError, TypeError):
        pass
    raise damaged(table)


def _line(row: dict[str, Any]) -> list[str]:
    stage = row["stage"]
    if row["round"]:
        stage += f" {float(row['round']):.0f} ({row['target_labels']} lesions)"
    figures = [_figure(row, metric) for metric in ("roc_auc", "pr_auc", "accuracy")]
    return [stage, row["domain"], row["split"], row["n"], row["positives"], *figures]


def _figure(row: dict[str, str], metric: str) -> str:
    value, low, high = (row[metric + end] for end in ("", "_low", "_high"))
    if not value:
        return "undefined"
    interval = f"{float(low):.2f}-{float(high):.2f}" if low != high else "no interval"
    return f"{float(value):.3f} ({interval})"
