"""Draws docs/results.md's figures from its tables: `python -m benchmarks.accuracy.figures`."""

from functools import partial
from pathlib import Path

import pandas as pd

from lesionlab.report import drawing
from lesionlab.report.canvas import Plot, render, styles
from lesionlab.report.series import Study

FOLDER = Path(__file__).parents[2] / "docs" / "results"
PAPER = ["tf", "tf_jigsaw", "tf_rotation", "scratch"]


def label_efficiency() -> Plot:
    ours, paper = (pd.read_csv(FOLDER / f"{name}.csv") for name in ("recommended", "paper1"))
    # With all labels there are two stages, and the later one is the result.
    ours = ours.drop_duplicates("label_fraction", keep="last").assign(method="recommended")
    rows = pd.concat([ours, *(paper[paper["method"] == name] for name in PAPER)])
    return Plot(
        topic="",
        name="label-efficiency",
        title="ISIC 2017's test set: 117 melanomas in 600",
        about="Means over seeds. Paper 1's methods: ResNet-18 at 128 px, stopped early on 149 more "
        "labels. recommended: DINOv2-S at 224 px.",
        study=Study("isic2017", False, "inductive", "quick", "lesion or center", ""),
        rows=rows.assign(note=""),
        draw=partial(drawing.efficiency, styles=styles(rows["method"])),
        panels=2,
        columns=2,
        height=2.8,
    )


def gains(name: str, title: str, baseline: str, study: Study) -> Plot:
    """Each method less the baseline, at 30 labels."""
    rows = pd.read_csv(FOLDER / f"{name}.csv").query("target_labels == 30 and method != @baseline")
    sizes = rows[["n", "positives"]]
    rows[["n", "positives"]] = sizes.fillna(sizes.groupby(rows["method"]).transform("sum")).round()
    gain = rows.filter(like="gain_").rename(columns=lambda column: column.removeprefix("gain_"))
    rows = rows.assign(**gain, category=rows["domain"], baseline=baseline, note="")
    return Plot(
        topic="",
        name=name,
        title=title,
        about="Means over five split seeds, on the same images.",
        study=study,
        rows=rows.astype({"n": int, "positives": int}),
        draw=partial(drawing.dots, styles=styles(rows["method"]), paired=True),
        panels=2,
        columns=2,
        height=3.4,
        share_y=True,
    )


if __name__ == "__main__":
    domains = partial(Study, "skin_domains", False, "inductive", "quick", source="H")
    for plot in (
        label_efficiency(),
        gains("adapt", "adapt with 30 labels", "logistic regression", domains("lesion")),
        gains("samplers", "Samplers at 30 labels", "dino_aada / random queries", domains("center")),
    ):
        (FOLDER / f"{plot.name}.svg").write_bytes(render(plot)["svg"])
