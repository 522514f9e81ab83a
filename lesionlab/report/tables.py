"""The tables that people read, as text that the page, LaTeX and CSV files all show."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

from lesionlab.report import wording
from lesionlab.report.analysis import MOST_FEATURED
from lesionlab.report.series import Study
from lesionlab.report.wording import METRIC_NAMES

_MEAN = "Mean ± standard deviation over runs [interval]."
_FEATURED = f"Up to {MOST_FEATURED} methods for each test set and share of the labels."
_PAPER = (
    "Paper: the published ROC AUC / PR AUC / accuracy. Its Tables 3 and 4 print the same "
    "accuracies, a copying error, so those are left out."
)


@dataclass(frozen=True)
class Table:
    topic: str  # the part of the page
    name: str
    title: str
    caption: str
    cells: pd.DataFrame


def study_tables(study: Study, found: Mapping[str, pd.DataFrame]) -> Iterator[Table]:
    """Tables of whichever of `analysis.Findings.rows` this study has."""

    def table(topic: str, title: str, about: str, rows: pd.DataFrame, cells: pd.DataFrame) -> Table:
        # What every row has in common reads better in the caption.
        same = [
            name for name in ("Images", "Labels") if name in cells and cells[name].nunique() == 1
        ]
        said = [f"{name}: {cells[name].iloc[0]}." for name in same]
        paper = [_PAPER] if "Paper" in cells else []
        caption = " ".join([about, *said, *paper, wording.small_print(study, rows)])
        name = title.lower().replace(",", "").replace(" ", "-")
        return Table(topic, name, title, caption, cells.drop(columns=same))

    summary = found["summary"]
    stages, rounds = summary[summary["round"].isna()], summary[summary["round"].notna()]
    if stages["label_fraction"].nunique() > 1:
        for metric in ("roc_auc", "pr_auc"):
            title = f"{METRIC_NAMES[metric]} by label fraction"
            yield table("Scores", title, _MEAN, stages, _by_fraction(stages, metric))
    if len(matrix := across_domains(summary)):
        about = "Mean over runs [interval]. Chance is the prevalence."
        yield table("Scores", "PR AUC by domain and stage", about, matrix, _by_domain(matrix))
    if len(stages):
        yield table("Scores", "Scores", _MEAN, stages, _scores(stages))
    if len(rounds):
        yield table("Active rounds", "Scores by round", _MEAN, rounds, _scores(rounds))
    if (rows := found.get("comparisons")) is not None:
        about = f"Method minus baseline, on the same images and seeds. {_MEAN}"
        cells = _scores(rows, {"Baseline": rows["baseline"]}, sign="+")
        yield table("Paired differences", "Paired differences", about, rows, cells)
    if (rows := found.get("ensembles")) is not None:
        extra = {"Over": rows["over"], "Models": rows["models"]}
        if rows["split_seed"].nunique() > 1:
            extra["Split seed"] = rows["split_seed"]
        about = "The models' probabilities are averaged, then scored [interval]."
        yield table("Ensembles", "Ensembles", about, rows, _scores(rows, extra))
    if (rows := found.get("confusion")) is not None:
        about = f"Mean counts over runs, at probability 0.5. {_FEATURED}"
        yield table("Curves and errors", "Confusion matrices", about, rows, _confusion(rows))
    if (rows := found.get("subgroups")) is not None:
        cells = _scores(rows, {"Subgroup": rows["by"] + " " + rows["subgroup"]})
        about = f"{_MEAN} {_FEATURED}"
        yield table("Subgroups", "Scores by age, sex and site", about, rows, cells)


def across_domains(summary: pd.DataFrame) -> pd.DataFrame:
    """Rows of the methods that were scored on several domains."""
    rows = summary[summary["distinct"]]
    rows = rows[rows.groupby(["method", "label_fraction"])["domain"].transform("nunique") > 1]
    return rows[rows["method"].isin(rows["method"].unique()[:MOST_FEATURED])]


def _scores(
    rows: pd.DataFrame, extra: Mapping[str, pd.Series] | None = None, sign: str = ""
) -> pd.DataFrame:
    cells = _leading(rows, extra or {})
    for metric, name in METRIC_NAMES.items():
        cells[name] = rows.apply(wording.score, axis=1, args=(metric, sign))
    if "left_out" in rows and rows["left_out"].any():
        cells["Left out"] = rows["left_out"]
    if "paper_table" in rows and rows["paper_table"].notna().any():
        cells["Paper"] = rows.apply(_paper, axis=1)
    return cells


def _leading(rows: pd.DataFrame, extra: Mapping[str, pd.Series]) -> pd.DataFrame:
    cells = pd.DataFrame(
        {
            "Images": rows.apply(wording.part, axis=1),
            "Labels": rows["label_fraction"].map(wording.percent),
            "Method": rows.apply(wording.method, axis=1),
            **extra,
        }
    )
    if "runs" in rows:
        usable = rows.get("runs_with_both_classes", rows["runs"])
        cells["Runs"] = [
            f"{some} of {every}" if 0 < some < every else str(every)
            for some, every in zip(usable, rows["runs"], strict=True)
        ]
    return cells.assign(Melanomas=rows["positives"].astype(str) + " / " + rows["n"].astype(str))


def _paper(row: pd.Series) -> str:
    if pd.isna(row["paper_table"]):
        return ""
    values = [row.get(f"paper_{metric}") for metric in METRIC_NAMES]
    figures = " / ".join("-" if pd.isna(value) else f"{value:.3f}" for value in values)
    return f"{figures} (Table {row['paper_table']:.0f})"


def _by_fraction(rows: pd.DataFrame, metric: str) -> pd.DataFrame:
    fractions = sorted(rows["label_fraction"].unique())
    lines = []
    for _, own in rows.groupby(["domain", "split", "method"], sort=False):
        line = {"Images": f"{wording.part(own.iloc[0])}, {wording.melanomas(own)}"}
        line |= {"Method": own["method"].iloc[0]}
        line |= {f"{wording.percent(fraction)} of labels": "" for fraction in fractions}
        for _, row in own.iterrows():
            paper = row.get(f"paper_{metric}")
            beside = "" if pd.isna(paper) else f" (paper {paper:.3f})"
            column = f"{wording.percent(row['label_fraction'])} of labels"
            line[column] = wording.score(row, metric) + beside
        lines.append(line)
    return pd.DataFrame(lines)


def _by_domain(rows: pd.DataFrame) -> pd.DataFrame:
    lines = []
    for _, own in rows.groupby(["label_fraction", "domain", "split"]):
        first = own.iloc[0]
        line = {
            "Images": wording.part(first),
            "Labels": wording.percent(first["label_fraction"]),
            "Melanomas": wording.melanomas(own).replace(" melanomas in ", " / "),
            "Prevalence": f"{own['prevalence'].mean():.3f}",
        }
        for _, row in own.iterrows():
            asked = f" ({row['target_labels']} labels)" if row["target_labels"] else ""
            line[row["method"]] = wording.score(row, "pr_auc", spread=False) + asked
        lines.append(line)
    return pd.DataFrame(lines).fillna("")


def _confusion(rows: pd.DataFrame) -> pd.DataFrame:
    cells = _leading(rows, {})
    for name in ("true_positives", "false_negatives", "false_positives", "true_negatives"):
        cells[name.replace("_", " ").capitalize()] = rows[name].map("{:.1f}".format)
    for name in ("sensitivity", "specificity"):
        cells[name.capitalize()] = rows.apply(wording.score, axis=1, args=(name,))
    return cells
