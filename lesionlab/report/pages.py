"""Write the tables, the figures and the page that shows them."""

import base64
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from datamodules.spreadsheet import write_csv
from lesionlab.report.canvas import Plot
from lesionlab.report.series import Job, Study
from lesionlab.report.tables import Table

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the end of a row, LaTeX would read these as its arguments.
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "…": r"\ldots{}",
    "\n": " ",
    "\r": " ",
}
_TEMPLATES = Environment(
    loader=PackageLoader("lesionlab.report"),
    autoescape=select_autoescape(["html"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["latex"] = lambda text: str(text).translate(str.maketrans(_LATEX))


@dataclass
class Section:
    """One study on a page. Each table and figure is listed with its files' common stem."""

    study: Study
    name: str
    tables: list[tuple[str, Table]] = field(default_factory=list)
    figures: list[tuple[str, Plot, str]] = field(default_factory=list)
    undrawn: int = 0  # figures past the report's limit

    def add_table(self, table: Table, out: Path) -> None:
        stem = f"tables/{self.name}-{table.name}"
        marks = {"synthetic": self.study.synthetic, "protocol": self.study.protocol}
        write_csv(table.cells.assign(**marks, caption=table.caption), out / f"{stem}.csv")
        latex = _TEMPLATES.get_template("table.tex.j2").render(table=table, section=self)
        (out / f"{stem}.tex").write_text(latex, encoding="utf-8")
        self.tables.append((stem, table))

    def add_figure(self, plot: Plot, files: dict[str, bytes], out: Path) -> None:
        stem = f"figures/{self.name}-{_slug(plot.name)}"
        if any(stem == taken for taken, _, _ in self.figures):
            stem += f"-{len(self.figures)}"
        (out / "figures").mkdir(exist_ok=True)
        for extension, content in files.items():
            (out / f"{stem}.{extension}").write_bytes(content)
        self.figures.append((stem, plot, base64.b64encode(files["svg"]).decode()))


def section_names(studies: Sequence[Study]) -> dict[Study, str]:
    """Names for files, which carry the marks too."""
    names, taken = {}, Counter[str]()
    for study in studies:
        marks = [mark.split()[0] for mark in study.marks]
        name = _slug(" ".join(dict.fromkeys(map(str.lower, [*marks, study.data, study.budget]))))
        taken[name] += 1
        names[study] = name if taken[name] == 1 else f"{name}-{taken[name]}"
    return names


def write_page(
    path: Path, sections: Sequence[Section], jobs: Sequence[Job], problems: Sequence[str]
) -> None:
    notes = defaultdict(list)
    for job in jobs:
        missing = [
            f"{domain}: {found:,} of {listed:,} listed images were found."
            for domain, (found, listed) in job.result.coverage.items()
            if found < listed
        ]
        for note in dict.fromkeys([*job.result.notes, *missing]):
            notes[note].append(job.name)
    page = _TEMPLATES.get_template("page.html").render(
        validation=path.stem == "validation",
        sections=sections,
        jobs=jobs,
        notes=notes,
        problems=problems,
        files=sorted(file.name for file in path.parent.glob("*.csv")),
    )
    path.write_text(page, encoding="utf-8")


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower().replace("%", "pc"))[:60].strip("-")
