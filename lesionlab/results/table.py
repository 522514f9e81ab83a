"""A job's results as a table: a row for each evaluation, computed from its predictions."""

from pathlib import Path
from typing import Any

import pandas as pd

from lesionlab.results.intervals import Estimate, estimate
from lesionlab.results.records import Evaluation, Result, read_predictions

_SETTINGS = ("data", "synthetic", "budget", "backbone", "protocol", "crop", "source", "target")
_CHOICES = ("pretext", "probe", "sampler", "augment", "pretext_seed")


def results_table(runs_dir: Path, result: Result) -> pd.DataFrame:
    rows = []
    for evaluation in result.evaluations:
        predictions = read_predictions(runs_dir / evaluation.predictions)
        rows.append(result_row(result, evaluation, predictions, estimate(predictions)))
    return as_table(rows)


def result_row(
    result: Result, evaluation: Evaluation, predictions: pd.DataFrame, scores: Estimate
) -> dict[str, Any]:
    return {
        "experiment": result.experiment,
        "stage": evaluation.stage,
        "domain": evaluation.domain,
        "split": evaluation.split,
        "label_fraction": result.label_fraction,
        "seed": result.seed,
        "split_seed": result.split_seed,
        "round": evaluation.round,
        "labels": evaluation.labels,
        "target_labels": evaluation.target_labels,
        **counts(predictions),
        "left_out": evaluation.left_out,
        **scores.columns(),
        **{name: getattr(result, name) for name in _SETTINGS + _CHOICES},
        "recipe": evaluation.recipe,
        "model": evaluation.model,
        "predictions": evaluation.predictions,
    }


def counts(predictions: pd.DataFrame) -> dict[str, float]:
    n, positives = len(predictions), int(predictions["label"].to_numpy().sum())
    return {"n": n, "positives": positives, "prevalence": positives / n if n else float("nan")}


def as_table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Rounds stay whole numbers, although most stages have none."""
    table = pd.DataFrame(rows)
    return table.astype({"round": "Int64"}) if "round" in table else table
