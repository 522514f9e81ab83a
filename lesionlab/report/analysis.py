"""Every number that the report gives about one cell. Only one cell's predictions are in memory."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lesionlab.report import diagnostics
from lesionlab.report.baselines import baseline_of, kind, pairs
from lesionlab.report.published import published, published_ensemble
from lesionlab.report.series import EARLY_STOPPING, Run, Series
from lesionlab.results.intervals import Estimate, difference, estimate, groups_of, mean_of, shared
from lesionlab.results.records import (
    PREDICTION_NUMBERS,
    PREDICTION_TEXT,
    TEST_SPLITS,
    read_predictions,
)
from lesionlab.results.table import counts, result_row
from lightning_modules.components.metrics import METRICS

MOST_FEATURED = 10  # methods of a cell that get curves, confusion matrices and subgroups
Row = dict[str, Any]


@dataclass
class Findings:
    """`rows` has the keys results, summary, comparisons, ensembles, confusion and subgroups."""

    rows: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    curves: dict[str, diagnostics.Curves] = field(default_factory=dict)  # by method
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Scored:
    table: pd.DataFrame
    scores: Estimate
    images: int  # a hash: runs with the same one share their draws as they are


def analyse(runs_dir: Path, cell: Sequence[Series], baseline: str | None) -> Findings:
    found, scored = Findings(), {}
    for file in sorted({file for series in cell for file in series.files}):
        try:
            scored[file] = _score(runs_dir / file)
        except (OSError, ValueError, KeyError, FloatingPointError) as error:
            found.problems.append(f"{file} cannot be read and is left out: {error}")
    runs = {
        run: scored[run.evaluation.predictions]
        for series in cell
        for run in series.runs
        if run.evaluation.predictions in scored
    }
    readable = [replace(one, runs=[run for run in one.runs if run in runs]) for one in cell]
    cell = [series for series in readable if series.runs]
    distinct = _distinct(cell)

    for series in cell:
        about = _about(series) | {"distinct": series in distinct}
        for run in series.runs:
            row = result_row(run.result, run.evaluation, runs[run].table, runs[run].scores)
            found.rows["results"].append(row | {"method": series.method, "note": about["note"]})
        summary = _summary([runs[run] for run in series.runs])
        left_out = max(run.evaluation.left_out for run in series.runs)
        paper = published(series, summary["n"])
        found.rows["summary"].append(about | summary | {"left_out": left_out} | paper)
        if series.cell.split not in TEST_SPLITS:
            continue
        other = baseline_of(series, cell, baseline)
        if other and (paired := pairs(series.runs, other.runs)):
            gap = _comparison([(runs[ours], runs[theirs]) for ours, theirs in paired])
            found.rows["comparisons"].append(about | {"baseline": other.method} | gap)

    if cell and cell[0].cell.split in TEST_SPLITS:
        found.rows["ensembles"] = _ensembles(distinct, runs)
        for series in distinct[:MOST_FEATURED]:
            _diagnose(series, [runs[run] for run in series.runs], found)
    return found


def _score(path: Path) -> _Scored:
    table = read_predictions(path)[[*PREDICTION_TEXT, *PREDICTION_NUMBERS]]
    ids, groups, labels = (table[name].tolist() for name in ("image_id", "group", "label"))
    if not set(labels) <= {0, 1} or len(set(ids)) < len(ids):
        raise ValueError("each image needs one row, with the label 0 or 1")
    return _Scored(table, estimate(table), hash(frozenset(zip(ids, groups, labels, strict=True))))


def _distinct(cell: Sequence[Series]) -> list[Series]:
    """Each curve's last round, and the other series less those that repeat another's models."""
    once: dict[frozenset[str], Series] = {}
    last = {}
    for series in cell:
        if series.evaluation.round is not None:
            last[series.method] = series
        elif not any(series.files <= files for files in once):
            once[series.files] = series
    return [*once.values(), *last.values()]


def _place(*series: Series) -> Row:
    cell = series[0].cell
    return {
        **cell.study._asdict(),
        "domain": cell.domain,
        "split": cell.split,
        "label_fraction": cell.label_fraction,
        "note": EARLY_STOPPING if any(x.result.leans_on_validation for x in series) else "",
    }


def _about(series: Series) -> Row:
    evaluation = series.evaluation
    return {
        "method": series.method,
        "experiment": series.result.experiment,
        "stage": evaluation.stage,
        "round": evaluation.round,
        "labels": evaluation.labels,
        "target_labels": series.target_labels,
        "backbone": series.result.backbone,
        "recipe": evaluation.recipe,
        **_place(series),
    }


def _summary(runs: Sequence[_Scored]) -> Row:
    tables = [run.table for run in runs]
    if len({run.images for run in runs}) == 1:
        return _mean([run.scores for run in runs], tables)
    among = groups_of(tables)
    return _mean([estimate(table, among) for table in tables], tables)


def _comparison(paired: Sequence[tuple[_Scored, _Scored]]) -> Row:
    if len({run.images for pair in paired for run in pair}) == 1:
        gaps = [ours.scores - theirs.scores for ours, theirs in paired]
        return _mean(gaps, [ours.table for ours, _ in paired])
    tables = [shared([ours.table, theirs.table]) for ours, theirs in paired]
    among = groups_of([ours for ours, _ in tables])
    gaps = [difference(ours, theirs, among) for ours, theirs in tables]
    return _mean(gaps, [ours for ours, _ in tables])


def _mean(runs: Sequence[Estimate], tables: Sequence[pd.DataFrame]) -> Row:
    """Counts are means too, since another `split_seed` has other test images."""
    n, positives = np.mean([(size["n"], size["positives"]) for size in map(counts, tables)], axis=0)
    defined = [values[~np.isnan(values)] for values in np.stack([run.values for run in runs]).T]
    return {
        "runs": len(runs),
        "runs_with_both_classes": len(defined[0]),
        "n": round(n),
        "positives": int(np.ceil(positives)),
        "prevalence": positives / n if n else np.nan,
        **mean_of(runs).columns(),
        **{
            f"{name}_sd": values.std(ddof=1) if len(values) > 1 else np.nan
            for name, values in zip(METRICS, defined, strict=True)
        },
    }


def _ensembles(distinct: Sequence[Series], runs: dict[Run, _Scored]) -> list[Row]:
    """Over a method's seeds, and over methods of one kind. Rounds would pool their labels."""
    single = [series for series in distinct if series.evaluation.round is None]
    kinds = defaultdict(list)
    for series in single:
        kinds[kind(series)].append(series)
    rows = []
    for team in [[series] for series in single] + [t for t in kinds.values() if len(t) > 1]:
        for split_seed in sorted({run.result.split_seed for one in team for run in one.runs}):
            members = {
                run.evaluation.predictions: (series, runs[run].table)
                for series in team
                for run in series.runs
                if run.result.split_seed == split_seed
            }
            methods = list(dict.fromkeys(series for series, _ in members.values()))
            if len(members) < 2 or len(methods) < min(2, len(team)):
                continue
            table = _averaged([table for _, table in members.values()])
            rows.append(
                {"method": " + ".join(series.method for series in methods)}
                | {"over": "seeds" if len(team) == 1 else "methods", "models": len(members)}
                | {"split_seed": split_seed, **_place(*methods)}
                | counts(table)
                | estimate(table).columns()
                | published_ensemble(methods, len(table))
            )
    return rows


def _averaged(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The logit of the mean probability, taken in logs so that confident models do not tie."""
    tables = shared(tables)
    logits = np.stack([table["logit"].to_numpy() for table in tables])
    yes, no = (np.logaddexp.reduce(-np.logaddexp(0, sign * logits), axis=0) for sign in (-1, 1))
    return tables[0].assign(logit=yes - no)


def _diagnose(series: Series, runs: Sequence[_Scored], found: Findings) -> None:
    about, tables = _about(series), [run.table for run in runs]
    size = _mean([run.scores for run in runs], tables)
    sizes = {name: size[name] for name in ("runs", "n", "positives")}
    found.rows["confusion"].append(about | sizes | diagnostics.confusion(tables))
    if lines := diagnostics.curves(tables):
        found.curves[series.method] = lines
    for column, name, parts in diagnostics.subgroups(tables):
        among = groups_of(parts)
        summary = _mean([estimate(part, among) for part in parts], parts)
        found.rows["subgroups"].append(about | {"by": column, "subgroup": name} | summary)
