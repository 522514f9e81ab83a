"""How numbers and their context are put into words, alike in tables and figures."""

import pandas as pd

from lesionlab.report.series import Study

METRIC_NAMES = {"roc_auc": "ROC AUC", "pr_auc": "PR AUC", "accuracy": "Accuracy"}
_SPLITS = {"cv": "out-of-fold", "val": "validation"}
_INTERVALS = "95% intervals resample groups of images and runs."


def score(row: pd.Series, metric: str, sign: str = "", spread: bool = True) -> str:
    """Such as `0.812 ± 0.010 [0.761, 0.855]`: mean, standard deviation over runs, interval."""
    value, low, high = (row[metric + end] for end in ("", "_low", "_high"))
    if pd.isna(value):
        return "undefined"
    deviation = row.get(f"{metric}_sd") if spread else None
    text = f"{value:{sign}.3f}" + ("" if pd.isna(deviation) else f" ± {deviation:.3f}")
    # Draws that all agree come from too few images, and would read as certainty.
    return text + (f" [{low:{sign}.3f}, {high:{sign}.3f}]" if low < high else " [no interval]")


def percent(fraction: float) -> str:
    return f"{100 * fraction:g}%"


def part(row: pd.Series) -> str:
    """Such as `BA test`."""
    return f"{row['domain']} {_SPLITS.get(row['split'], row['split'])}"


def method(row: pd.Series) -> str:
    asked = row.get("target_labels")
    return f"{row['method']}, {asked} target labels" if asked else str(row["method"])


def melanomas(rows: pd.DataFrame) -> str:
    """Such as `117 melanomas in 600`, with ranges if the rows' images differ."""
    positives, n = (
        "-".join(f"{end:,}" for end in sorted({rows[name].min(), rows[name].max()}))
        for name in ("positives", "n")
    )
    return f"{positives} melanoma{'' if positives == '1' else 's'} in {n}"


def small_print(study: Study, rows: pd.DataFrame) -> str:
    """What must stay with these rows wherever they are copied to."""
    return " ".join([f"Data: {study.title}.", _INTERVALS, *filter(None, rows["note"].unique())])
