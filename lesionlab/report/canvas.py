"""What all figures share: their look, their marks and small print, and their file formats."""

import io
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lesionlab.report.series import Study
from lesionlab.report.wording import small_print

GREY = "#666666"
_WIDTH = 7.2  # inches: the text width of a two-column paper
_LINE = 0.16
# Okabe and Ito's colours for colour-blind readers, less their yellow, and three of Paul Tol's.
_COLOURS = "0072B2 E69F00 009E73 D55E00 56B4E9 CC79A7 222222 882255 999933 332288".split()  # noqa: SIM905
_MARKERS = "osD^vPX<>"
_LOOK: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#ececec",
    "axes.axisbelow": True,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "text.parse_math": False,  # users' names may hold dollar signs
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.hashsalt": "lesionlab",
}
Styles = Mapping[str, dict[str, Any]]


@dataclass(frozen=True)
class Plot:
    """A figure that is not drawn yet. `draw` fills its panels and returns its legend."""

    topic: str
    name: str
    title: str
    about: str
    study: Study
    rows: pd.DataFrame
    draw: Callable[[list[Axes], pd.DataFrame], dict[str, dict[str, Any]]]
    panels: int
    columns: int
    height: float  # of a row of panels, in inches
    share_y: bool = False


def styles(methods: Iterable[str]) -> Styles:
    """A colour, marker and line for each method, which it keeps in every figure."""
    return {
        method: {
            "color": f"#{_COLOURS[i % len(_COLOURS)]}",
            "marker": _MARKERS[i % len(_MARKERS)],
            "linestyle": ("-", "--", "-.")[i // len(_COLOURS) % 3],
        }
        for i, method in enumerate(dict.fromkeys(methods))
    }


def render(plot: Plot) -> dict[str, bytes]:
    """The figure's file for each extension. Without dates, the same results give the same bytes."""
    with mpl.rc_context(_LOOK):
        figure = _drawn(plot)
        files = {}
        for extension, date in (("svg", "Date"), ("pdf", "CreationDate")):
            file = io.BytesIO()
            figure.savefig(file, format=extension, metadata={date: None})
            figure.set_layout_engine(None)  # laying out takes longer than drawing
            files[extension] = file.getvalue()
    return files


def _drawn(plot: Plot) -> Figure:
    figure = Figure(layout="constrained")
    rows = -(-plot.panels // plot.columns)
    panels = list(figure.subplots(rows, plot.columns, squeeze=False, sharey=plot.share_y).flat)
    for unused in panels[plot.panels :]:
        unused.remove()
    legend = plot.draw(panels[: plot.panels], plot.rows)

    labels = [textwrap.fill(label, 120) for label in legend]
    columns = max(1, min(4, 118 // (max(map(len, labels), default=0) + 8)))
    legend_lines = -(-sum(label.count("\n") + 1 for label in labels) // columns)
    notes = textwrap.wrap(f"{plot.about} {small_print(plot.study, plot.rows)}", 135)
    title = textwrap.wrap(plot.title, 90)
    top = _LINE * (len(title) + bool(plot.study.marks)) + 0.12
    footer = 0.8 * _LINE * len(notes) + 0.1
    bottom = footer + _LINE * legend_lines + 0.05
    height = top + rows * plot.height + bottom
    figure.set_size_inches(_WIDTH, height)
    figure.set_layout_engine(
        "constrained", rect=(0, bottom / height, 1, 1 - (top + bottom) / height)
    )

    heading: dict[str, Any] = {"va": "top", "weight": "bold"}
    figure.text(0.01, 1 - 0.05 / height, "\n".join(title), size=9, **heading)
    marks = " · ".join(plot.study.marks)
    figure.text(0.01, 1 - (0.07 + _LINE * len(title)) / height, marks, color="#b3261e", **heading)
    figure.text(0.01, 0.05 / height, "\n".join(notes), size=6.5, color=GREY, va="bottom")
    if legend:
        handles = [Line2D([], [], **style) for style in legend.values()]
        place: dict[str, Any] = {
            "loc": "lower center",
            "bbox_to_anchor": (0.5, footer / height),
            "borderaxespad": 0,
        }
        figure.legend(handles, labels, ncols=columns, frameon=False, fontsize=7, **place)
    return figure
