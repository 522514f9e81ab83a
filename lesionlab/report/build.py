"""`lesionlab report`: pages, tables and figures from the files that finished jobs left."""

import logging
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

import pandas as pd
from joblib import Parallel, cpu_count, delayed

from datamodules.errors import UserError, nearest
from datamodules.spreadsheet import write_csv
from lesionlab.report.analysis import Findings, Row, analyse
from lesionlab.report.canvas import Plot, render
from lesionlab.report.figures import study_plots
from lesionlab.report.folder import deliver
from lesionlab.report.naming import name_methods
from lesionlab.report.pages import Section, section_names, write_page
from lesionlab.report.series import Cell, Study, by_cell, read_jobs, series_of
from lesionlab.report.tables import study_tables
from lesionlab.results.records import TEST_SPLITS
from lesionlab.results.table import as_table

MOST_FIGURES = 30
_FILES_FOR_A_WORKER = 150  # fewer are scored before another process has started
_MOST_WORKERS = 8
# Written even without rows, for scripts that read them.
_ALWAYS = {
    "results": ["experiment", "stage", "domain", "label_fraction", "seed", "n", "positives"],
    "comparisons": ["method", "baseline", "domain", "label_fraction", "n", "positives"],
}

log = logging.getLogger(__name__)


def build_report(runs_dir: Path, out: Path, baseline: str | None = None) -> Path:
    """Write the report into `out` and return its page. Unreadable results are logged and listed."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Give a folder as --out.")
    jobs, problems = read_jobs(runs_dir)
    series = series_of(jobs)
    name_methods(series)
    known = {name for one in series for name in (one.result.experiment, one.method)}
    if baseline is not None and baseline not in known:
        raise UserError(f"No result is named '{baseline}'. {nearest(baseline, known)}")

    cells = by_cell(series)
    files = sum(len(one.runs) for one in series)
    workers = min(1 + files // _FILES_FOR_A_WORKER, cpu_count(), _MOST_WORKERS)
    with Parallel(workers) as parallel, tempfile.TemporaryDirectory() as temporary:
        draft = Path(temporary)
        work = (delayed(analyse)(runs_dir.resolve(), cell, baseline) for cell in cells.values())
        found: dict[Cell, Findings] = dict(zip(cells, parallel(work), strict=True))
        problems += dict.fromkeys(problem for one in found.values() for problem in one.problems)
        for problem in problems:
            log.warning(problem)
        found = {cell: one for cell, one in found.items() if one.rows}
        if not found:
            raise UserError(f"{runs_dir} has no predictions that can be read. Run its jobs again.")

        tested = {cell: one for cell, one in found.items() if cell.split in TEST_SPLITS}
        tuning = {cell: one for cell, one in found.items() if cell not in tested}
        _write_csvs(_frames(list(tested.values())), _frames(list(tuning.values())), draft)
        names = section_names(list(dict.fromkeys(cell.study for cell in found)))
        choosing = _sections(tuning, {s: f"{name}-validation" for s, name in names.items()}, draft)
        sections = _sections(tested, names, draft)
        plots = list(_plots(tested))
        for plot in plots[MOST_FIGURES:]:
            sections[plot.study].undrawn += 1
        plots = plots[:MOST_FIGURES]
        for plot, drawn in zip(plots, parallel(map(delayed(render), plots)), strict=True):
            sections[plot.study].add_figure(plot, drawn, draft)
        write_page(draft / "index.html", list(sections.values()), jobs, problems)
        write_page(draft / "validation.html", list(choosing.values()), jobs, problems)
        deliver(draft, out)
    return out / "index.html"


def _write_csvs(
    tested: Mapping[str, pd.DataFrame], tuning: Mapping[str, pd.DataFrame], draft: Path
) -> None:
    frames = {name: pd.DataFrame(columns=columns) for name, columns in _ALWAYS.items()} | {**tested}
    if tuning:
        frames["validation"] = tuning["results"]
    for name, frame in frames.items():
        write_csv(frame.drop(columns="distinct", errors="ignore"), draft / f"{name}.csv")


def _sections(
    found: Mapping[Cell, Findings], names: Mapping[Study, str], draft: Path
) -> dict[Study, Section]:
    sections = {}
    for study, frames in _by_study(found).items():
        sections[study] = Section(study, names[study])
        for table in study_tables(study, frames):
            sections[study].add_table(table, draft)
    return sections


def _plots(found: Mapping[Cell, Findings]) -> Iterator[Plot]:
    """Studies take turns, so that each has its main figures before any has its lesser ones."""
    curves = {cell: one.curves for cell, one in found.items()}
    each = [study_plots(study, frames, curves) for study, frames in _by_study(found).items()]
    return (plot for turn in zip_longest(*each) for plot in turn if plot)


def _by_study(found: Mapping[Cell, Findings]) -> dict[Study, dict[str, pd.DataFrame]]:
    studies = defaultdict(list)
    for cell, one in found.items():
        studies[cell.study].append(one)
    return {study: _frames(cells) for study, cells in studies.items()}


def _frames(found: Sequence[Findings]) -> dict[str, pd.DataFrame]:
    rows: dict[str, list[Row]] = defaultdict(list)
    for one in found:
        for name, more in one.rows.items():
            rows[name] += more
    return {name: as_table(own) for name, own in rows.items() if own}
