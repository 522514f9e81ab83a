"""What a job's result run holds: its names, summary and curves. Aggregates only, never an id."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lesionlab.results.curves import curves_on
from lesionlab.results.records import TEST_SPLITS, Evaluation, Result, read_predictions
from lightning_modules.components.metrics import METRICS

SCORES = (*(m + end for m in METRICS for end in ("", "_low", "_high")), "n", "positives")
HEADLINE = (*SCORES, "prevalence", "stage", "domain", "split", "labels", "target_labels")
FACTS = (
    *("experiment", "data", "synthetic", "budget", "backbone", "protocol", "source", "target"),
    *("sampler", "label_fraction", "seed", "split_seed"),
)
# Each curve's keys, and the key that they are drawn against.
AXES = {
    "roc/*": "false_positive_rate",
    "pr/*": "recall",
    "active/*": "target_labels",
    "efficiency/*": "label_fraction",
}
# One grid for every run, so that W&B can average the curves over seeds.
GRID = np.arange(101) / 100


class ResultRun:
    """`table` has a row for each of the result's evaluations, in their order."""

    def __init__(self, runs_dir: Path, result: Result, table: pd.DataFrame) -> None:
        self._runs_dir, self._result = runs_dir, result
        # An undefined score is left empty: a NaN would spoil the mean of its group.
        rows = table.astype(object).where(table.notna(), None).to_dict("records")
        self._held_out: list[tuple[Evaluation, dict[str, Any]]] = [
            (evaluation, row)
            for evaluation, row in zip(result.evaluations, rows, strict=True)
            if evaluation.split in TEST_SPLITS
        ]
        self._headline = self._on(result.target) or self._on(result.source) or self._held_out

    def _on(self, domain: str | None) -> list[tuple[Evaluation, dict[str, Any]]]:
        return [pair for pair in self._held_out if pair[0].domain == domain]

    def comparison(self) -> dict[str, Any]:
        """What runs are compared by. Runs of one `group` differ only in their seeds."""
        result = self._result
        words = ["synthetic" if result.synthetic else None, result.experiment, result.sampler]
        words.append("transductive" if result.protocol == "transductive" else None)
        for last, _ in self._headline[-1:]:
            words += [last.domain, last.split, last.recipe[:8]]
        method = " ".join(word for word in words if word)
        facts = {name: getattr(result, name) for name in FACTS}
        return facts | {"method": method, "group": f"{method} {result.label_fraction * 100:g}%"}

    def summary(self) -> dict[str, Any]:
        """The same `score/` and `first/` keys for every job, then each stage's last round."""
        rows = [row for _, row in self._headline] or [dict.fromkeys(HEADLINE)]
        summary = {f"score/{name}": rows[-1][name] for name in HEADLINE}
        summary |= {f"first/{name}": rows[0][name] for name in HEADLINE}
        for evaluation, row in self._held_out:
            part = f"stages/{evaluation.stage}/{evaluation.domain}/{evaluation.split}"
            summary |= {f"{part}/{name}": row[name] for name in SCORES}
        return summary

    def history(self) -> list[dict[str, Any]]:
        """The points of every curve in `AXES`."""
        if not self._headline:
            return []
        last, last_row = self._headline[-1]
        rounds = [
            {"target_labels": evaluation.target_labels, **_metrics("active", row)}
            for evaluation, row in self._headline
            if evaluation.round is not None
        ]
        share = {"label_fraction": self._result.label_fraction, **_metrics("efficiency", last_row)}
        return [*_curves(read_predictions(self._runs_dir / last.predictions)), *rounds, share]


def _metrics(curve: str, row: dict[str, Any]) -> dict[str, float]:
    return {f"{curve}/{name}": row[name] for name in METRICS if row[name] is not None}


def _curves(predictions: pd.DataFrame) -> list[dict[str, float]]:
    """ROC and PR curves on `GRID`; nothing unless both classes are there."""
    scored = predictions.dropna(subset="label")
    if scored["label"].nunique() < 2:
        return []
    true_rates, precisions = curves_on(GRID, scored)
    return [
        {"false_positive_rate": x, "roc/true_positive_rate": y, "recall": x, "pr/precision": p}
        for x, y, p in np.column_stack([GRID, true_rates, precisions]).tolist()
    ]
