"""Fill a figure's panels from rows of scores. Each function returns the figure's legend."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from lesionlab.report import wording
from lesionlab.report.canvas import GREY, Styles
from lesionlab.report.diagnostics import GRID, Curves
from lesionlab.report.wording import METRIC_NAMES

Legend = dict[str, dict[str, Any]]
AREAS = ("roc_auc", "pr_auc")
_CHANCE: dict[str, Any] = {"color": GREY, "linestyle": ":", "linewidth": 1}
_NO_LINE: dict[str, Any] = {"linestyle": "none"}
_NO_MARKER: dict[str, Any] = {"marker": ""}
_PAPER: dict[str, Any] = {"marker": "*", "markersize": 7, "markerfacecolor": "none", "ls": "none"}


def efficiency(panels: list[Axes], rows: pd.DataFrame, styles: Styles) -> Legend:
    legend = _legend(rows, styles) | {"chance": _CHANCE}
    fractions = rows.groupby("label_fraction")["labels"].max()
    # Methods stand side by side at each fraction, so that their intervals can be seen.
    room = min(0.3 * np.diff(np.log10(fractions.index)).min(), 0.3)
    for panel, metric in zip(panels, AREAS, strict=True):
        for shift, (name, own) in zip(_shifts(rows, room), _methods(rows), strict=True):
            x = np.log10(own["label_fraction"]) + shift
            panel.plot(x, own[metric], **styles[name])
            panel.vlines(x, *_interval(own, metric), color=styles[name]["color"], linewidth=0.7)
            if (paper := own.get(f"paper_{metric}")) is not None and paper.notna().any():
                panel.plot(x, paper, color=styles[name]["color"], **_PAPER)
                legend["published"] = _PAPER | {"color": GREY}
        panel.axhline(0.5 if metric == "roc_auc" else rows["prevalence"].mean(), **_CHANCE)
        ticks = [f"{wording.percent(share)}\n{labels:,}" for share, labels in fractions.items()]
        panel.set_xticks(np.log10(fractions.index), ticks)
        panel.set(xlabel="Training labels", ylabel=METRIC_NAMES[metric])
    return legend


def rounds(panels: list[Axes], rows: pd.DataFrame, styles: Styles) -> Legend:
    for panel, (_, part) in zip(panels, rows.groupby(["domain", "split"]), strict=True):
        for name, own in _methods(part):
            x, colour = own["target_labels"], styles[name]["color"]
            panel.plot(x, own["pr_auc"], **styles[name])
            panel.fill_between(x, *_interval(own, "pr_auc"), color=colour, alpha=0.13, linewidth=0)
        if part["pr_auc"].isna().all():
            panel.text(0.5, 0.5, "undefined", ha="center", color=GREY, transform=panel.transAxes)
            panel.set_axis_off()
        else:
            panel.axhline(part["prevalence"].mean(), **_CHANCE)
        lines = wording.part(part.iloc[0]), wording.melanomas(part)
        title = "\n".join(_wrapped(line, 24) for line in lines)
        panel.set(title=title, xlabel="Target labels")
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        if (place := panel.get_subplotspec()) and place.is_first_col():
            panel.set_ylabel("PR AUC")
    return _legend(rows, styles) | {"chance (prevalence)": _CHANCE}


def dots(panels: list[Axes], rows: pd.DataFrame, styles: Styles, paired: bool = False) -> Legend:
    """A dot and its interval for each method in each `category`, the first category at the top."""
    categories = rows.groupby("category", sort=False)
    rows = rows.assign(y=categories.ngroup())
    for panel, metric in zip(panels, AREAS, strict=True):
        room = 0.65 if categories.size().max() > 1 else 0
        for shift, (name, own) in zip(_shifts(rows, room), _methods(rows), strict=True):
            y = own["y"] + shift
            panel.plot(own[metric], y, **styles[name] | _NO_LINE)
            panel.hlines(y, *_interval(own, metric), color=styles[name]["color"], linewidth=0.8)
        if paired or metric == "roc_auc":
            panel.axvline(0 if paired else 0.5, **_CHANCE)
        else:
            y = np.arange(len(categories))
            panel.vlines(categories["prevalence"].mean(), y - 0.45, y + 0.45, **_CHANCE)
        for y, undefined in enumerate(categories[metric].count() == 0):
            if undefined:
                across = panel.get_yaxis_transform()
                panel.text(0.5, y, "undefined", color=GREY, va="center", transform=across)
        panel.set_xlabel(("Difference in " if paired else "") + METRIC_NAMES[metric])
        panel.grid(False, axis="y")
        for stripe in range(0, len(categories), 2):
            panel.axhspan(stripe - 0.5, stripe + 0.5, color="#f5f5f5", linewidth=0, zorder=0)
    labels = [f"{_wrapped(str(name), 60)}\n{wording.melanomas(own)}" for name, own in categories]
    panels[0].set_yticks(range(len(labels)), labels, fontsize=7)
    panels[0].set_ylim(len(labels) - 0.5, -0.5)
    if not paired:
        named_on_axis = rows["category"].eq(rows.apply(wording.method, axis=1)).all()
        return ({} if named_on_axis else _legend(rows, styles)) | {"chance": _CHANCE}
    against = rows.drop_duplicates(["method", "baseline"])
    return {
        f"{row.method} minus {row.baseline}": styles[row.method] for row in against.itertuples()
    }


def curves(
    panels: list[Axes], rows: pd.DataFrame, styles: Styles, lines: Mapping[str, Curves]
) -> Legend:
    roc, pr, calibration = panels
    legend = {}
    for _, row in rows.iterrows():
        own, style = lines[row["method"]], styles[row["method"]]
        roc.plot(np.r_[0, GRID], np.r_[0, own.sensitivity], **style | _NO_MARKER)
        pr.plot(GRID, own.precision, drawstyle="steps-pre", **style | _NO_MARKER)
        predicted, observed, low, high = own.calibration.T
        calibration.plot(predicted, observed, **style)
        calibration.vlines(predicted, low, high, color=style["color"], linewidth=0.7)
        areas = [f"{METRIC_NAMES[m]} {wording.score(row, m, spread=False)}" for m in AREAS]
        legend[f"{wording.method(row)}: {', '.join(areas)}"] = style
    pr.axhline(rows["prevalence"].mean(), **_CHANCE)
    for panel in (roc, calibration):
        panel.plot([0, 1], [0, 1], **_CHANCE)
    roc.set(xlabel="1 - specificity", ylabel="Sensitivity")
    pr.set(xlabel="Recall", ylabel="Precision")
    calibration.set(xlabel="Predicted probability", ylabel="Share of melanomas")
    for panel in panels:
        panel.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    return legend


def confusion(panels: list[Axes], rows: pd.DataFrame) -> Legend:
    names = ["true_negatives", "false_positives", "false_negatives", "true_positives"]
    classes = ["benign", "melanoma"]
    for panel, (_, row) in zip(panels, rows.iterrows(), strict=True):
        counts = row[names].to_numpy(float).reshape(2, 2)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
        panel.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
        for (y, x), count in np.ndenumerate(counts):
            colour = "white" if shares[y, x] > 0.55 else "black"
            panel.text(x + 0.5, y + 0.5, f"{count:.1f}", ha="center", va="center", color=colour)
        rates = [f"{name} {wording.score(row, name)}" for name in ("sensitivity", "specificity")]
        panel.set_xticks([0.5, 1.5], [f"called {name}" for name in classes], fontsize=7)
        panel.set_yticks([0.5, 1.5], classes, fontsize=7)
        panel.set_xlabel("\n".join(rates), fontsize=6.5)
        panel.set(title=_wrapped(wording.method(row), 30), ylim=(2, 0))
        panel.grid(False)
    return {}


def _methods(rows: pd.DataFrame) -> Any:
    return rows.groupby("method", sort=False)


def _legend(rows: pd.DataFrame, styles: Styles) -> Legend:
    return {name: styles[name] for name in rows["method"].unique()}


def _shifts(rows: pd.DataFrame, room: float) -> list[float]:
    methods = rows["method"].nunique()
    return [room * ((i + 0.5) / methods - 0.5) for i in range(methods)]


def _interval(rows: pd.DataFrame, metric: str) -> tuple[pd.Series, pd.Series]:
    return rows[f"{metric}_low"], rows[f"{metric}_high"]


def _wrapped(name: str, width: int) -> str:
    return textwrap.fill(name, width, max_lines=3, placeholder="…")
