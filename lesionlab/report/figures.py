"""Which figures a study gets, the most telling first."""

from collections.abc import Iterator, Mapping
from functools import partial

import pandas as pd

from lesionlab.report import drawing, wording
from lesionlab.report.analysis import MOST_FEATURED
from lesionlab.report.canvas import Plot, Styles, styles
from lesionlab.report.diagnostics import Curves
from lesionlab.report.series import Cell, Study
from lesionlab.report.tables import across_domains

_MOST_DOMAINS = 12
_CELL = ["domain", "split", "label_fraction"]


def study_plots(
    study: Study, found: Mapping[str, pd.DataFrame], curves: Mapping[Cell, Mapping[str, Curves]]
) -> Iterator[Plot]:
    summary = found["summary"]
    distinct = summary[summary["distinct"]]
    # Cells with the most labels and methods lead, so that their methods get the plainest styles.
    cells = sorted(
        distinct.groupby(_CELL), key=lambda cell: (-cell[0][2], -len(cell[1]), -cell[1]["n"].max())
    )
    looks = styles([*(name for _, rows in cells for name in rows["method"]), *summary["method"]])

    yield from _efficiency(study, distinct[distinct["round"].isna()], looks)
    yield from _rounds(study, summary[summary["round"].notna()], looks)
    if len(matrix := across_domains(summary)):
        yield _dots(study, "Scores", "Domain by stage", _by_cell(matrix), looks)
    else:
        lead = cells[0][1].head(3 * MOST_FEATURED)
        rows = lead.assign(category=lead.apply(wording.method, axis=1))
        yield _dots(study, "Scores", f"Scores on {_where(lead)}", rows, looks)
    if (rows := found.get("comparisons")) is not None and rows["distinct"].any():
        rows = _by_cell(_first_methods(rows[rows["distinct"]]))
        yield _dots(study, "Paired differences", "Paired differences", rows, looks)

    for rank, (key, rows) in enumerate(cells):
        where = f"{_where(rows)}, {wording.melanomas(rows)}"
        if lines := curves[Cell(study, *key)]:
            yield Plot(
                topic="Curves and errors",
                name=f"curves-{_where(rows)}",
                title=f"ROC, precision-recall and calibration: {where}",
                about="Means over runs; calibration pools them. Dotted: chance, or calibrated.",
                study=study,
                rows=rows[rows["method"].isin(list(lines))],
                draw=partial(drawing.curves, styles=looks, lines=lines),
                panels=3,
                columns=3,
                height=2.3,
            )
        if rank == 0:
            yield from _closer_look(study, found, key, looks)


def _efficiency(study: Study, stages: pd.DataFrame, looks: Styles) -> Iterator[Plot]:
    for _, rows in stages.groupby(["domain", "split"]):
        rows = _first_methods(rows[rows.groupby("method")["n"].transform("size") > 1])
        if len(rows):
            part = wording.part(rows.iloc[0])
            yield Plot(
                topic="Scores",
                name=f"label-efficiency-{part}",
                title=f"Label efficiency: {part}, {wording.melanomas(rows)}",
                about="Means over runs.",
                study=study,
                rows=rows,
                draw=partial(drawing.efficiency, styles=looks),
                panels=2,
                columns=2,
                height=3,
            )


def _rounds(study: Study, rounds: pd.DataFrame, looks: Styles) -> Iterator[Plot]:
    # The source is scored after the last round only, which makes no curve.
    rounds = rounds[rounds["domain"] != study.source]
    for fraction, curves in rounds.groupby("label_fraction"):
        curves = _first_methods(curves)
        for page, rows in curves.groupby(curves.groupby(_CELL).ngroup() // _MOST_DOMAINS):
            panels = rows.groupby(_CELL).ngroups
            share = f", with {wording.percent(fraction)} of the source's" if fraction < 1 else ""
            yield Plot(
                topic="Active rounds",
                name=f"rounds-{wording.percent(fraction)}-{page + 1}",
                title=f"PR AUC against the labels asked for{share}",
                about="Means over runs.",
                study=study,
                rows=rows,
                draw=partial(drawing.rounds, styles=looks),
                panels=panels,
                columns=min(panels, 4),
                height=1.9 if panels > 2 else 2.8,
            )


def _closer_look(
    study: Study, found: Mapping[str, pd.DataFrame], cell: tuple[object, ...], looks: Styles
) -> Iterator[Plot]:
    confusion, subgroups = (
        rows[(rows[_CELL] == list(cell)).all(axis=1)]
        for rows in (found["confusion"], found.get("subgroups", found["confusion"][:0]))
    )
    yield Plot(
        topic="Curves and errors",
        name="confusion-matrices",
        title=f"Confusion matrices: {_where(confusion)}, {wording.melanomas(confusion)}",
        about="Mean counts over runs, at probability 0.5. Rows are the true classes.",
        study=study,
        rows=confusion,
        draw=drawing.confusion,
        panels=len(confusion),
        columns=3,
        height=1.8,
    )
    if len(subgroups):
        rows = subgroups.assign(category=subgroups["by"] + " " + subgroups["subgroup"])
        yield _dots(study, "Subgroups", f"Age, sex and site: {_where(rows)}", rows, looks)


def _dots(study: Study, topic: str, title: str, rows: pd.DataFrame, looks: Styles) -> Plot:
    paired = "baseline" in rows
    about = "Means over pairs of runs, on the same images." if paired else "Means over runs."
    if rows["round"].notna().any():
        about += " Queries are shown at their last round."
    methods = rows["method"].nunique() if rows["category"].duplicated().any() else 1
    return Plot(
        topic=topic,
        name=title,
        title=title,
        about=about,
        study=study,
        rows=rows,
        draw=partial(drawing.dots, styles=looks, paired=paired),
        panels=2,
        columns=2,
        height=0.6 + rows["category"].nunique() * max(0.34, 0.07 * methods + 0.06),
        share_y=True,
    )


def _by_cell(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[rows.groupby(_CELL).ngroup() < 2 * _MOST_DOMAINS]
    return rows.assign(category=[_where(rows.iloc[[i]]) for i in range(len(rows))])


def _first_methods(rows: pd.DataFrame) -> pd.DataFrame:
    """As many as can be told apart: those with the most rows, never those that score best."""
    commonest = rows["method"].value_counts(sort=False).sort_values(ascending=False, kind="stable")
    return rows[rows["method"].isin(commonest.index[:MOST_FEATURED])]


def _where(rows: pd.DataFrame) -> str:
    fraction = rows["label_fraction"].iloc[0]
    share = f", {wording.percent(fraction)} of labels" if fraction < 1 else ""
    return wording.part(rows.iloc[0]) + share
