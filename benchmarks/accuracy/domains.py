"""Scores by target domain and their mean: `python -m benchmarks.accuracy.domains --help`."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

from benchmarks.accuracy import logistic
from datamodules.spreadsheet import write_csv
from lesionlab.report.naming import name_methods
from lesionlab.report.series import Job, read_jobs, series_of
from lesionlab.results.intervals import Estimate, estimate, groups_of, mean_of
from lesionlab.results.records import read_predictions

BUDGETS = [0, 30, 100]
LOGISTIC = "logistic regression"
Method = tuple[str, int]  # its name, and the most lesions that it asked about
Tables = dict[str, dict[Method, dict[int, pd.DataFrame]]]  # by domain, method and split seed


def main(
    runs_dir: Path,
    out: Path,
    against: Annotated[str, typer.Option(help="The method to subtract.")] = LOGISTIC,
) -> None:
    """Write each method's mean over split seeds, and its paired difference from another's."""
    jobs, _ = read_jobs(runs_dir)
    tables = _tables(runs_dir, jobs)
    for job in jobs if against == LOGISTIC else []:
        for budget, table in logistic.predictions(job.result, BUDGETS):
            tables[str(job.result.target)][LOGISTIC, budget][job.result.split_seed] = table
    rows: list[dict[str, Any]] = []
    everywhere = defaultdict(list)
    for domain, methods in sorted(tables.items()):
        among = groups_of([table for splits in methods.values() for table in splits.values()])
        scores = {
            method: [estimate(table, among) for _, table in sorted(splits.items())]
            for method, splits in methods.items()
        }
        for (name, budget), runs in scores.items():
            theirs = scores.get((against, budget)) or scores[against, 0]
            both = mean_of(runs), mean_of([x - y for x, y in zip(runs, theirs, strict=True)])
            labels = pd.concat(methods[name, budget].values())["label"]
            sizes = {"n": len(labels) / len(runs), "positives": labels.sum() / len(runs)}
            rows.append(_row(name, budget, domain, *both) | sizes | {"runs": len(runs)})
            everywhere[name, budget].append(both)
    for (name, budget), pairs in everywhere.items():
        rows.append(_row(name, budget, "mean", *map(_over_domains, zip(*pairs, strict=True))))
    write_csv(pd.DataFrame(rows).round(4), out)


def _tables(runs_dir: Path, jobs: list[Job]) -> Tables:
    """A pool that ran out counts with its last round."""
    series = series_of(jobs)
    name_methods(series)
    tables: Tables = defaultdict(lambda: defaultdict(dict))
    for one in sorted(series, key=lambda one: one.evaluation.round or 0):
        if one.cell.split != "test" or one.cell.domain == one.cell.study.source:
            continue
        for run in one.runs:
            table = read_predictions(runs_dir / run.evaluation.predictions)
            for budget in [0] if one.evaluation.round is None else BUDGETS:
                if run.evaluation.target_labels <= budget:
                    tables[one.cell.domain][one.method, budget][run.result.split_seed] = table
    return tables


def _over_domains(scores: tuple[Estimate, ...]) -> Estimate:
    """The domains are fixed, so only their images are resampled."""
    values, draws = zip(*((x.values, x.draws) for x in scores), strict=True)
    return Estimate(np.mean(values, axis=0), np.mean(draws, axis=0))


def _row(name: str, budget: int, domain: str, score: Estimate, gain: Estimate) -> dict[str, Any]:
    gains = {f"gain_{key}": x for key, x in gain.columns().items()}
    return {"method": name, "target_labels": budget, "domain": domain} | score.columns() | gains


if __name__ == "__main__":
    typer.run(main)
