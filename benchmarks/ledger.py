"""The file of measurements, and its Markdown tables."""

import json
import platform
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypedDict

import torch

from benchmarks.bench import CORES, Bench
from datamodules.atomic import write_text
from lesionlab.execution import hardware


class Figure(TypedDict):
    value: float
    target: str
    verdict: str


Row = dict[str, str | float | Figure]  # its "case" names it within its section


def at_least(value: float, target: float) -> Figure:
    return Figure(value=value, target=f"≥ {target}", verdict="met" if value >= target else "MISSED")


def at_most(value: float, target: float) -> Figure:
    return Figure(value=value, target=f"≤ {target}", verdict="met" if value <= target else "MISSED")


def conditions(bench: Bench) -> dict[str, str]:
    """What figures must share to stand in one table."""
    device = hardware.choose_device(bench.device)
    machine = f"{_processor()}, {CORES} cores, {torch.get_num_threads()} threads"
    if device.type == "cuda":
        machine += f", {torch.cuda.get_device_name(device)}"
    libraries = ["torch", "torchvision", "pytorch-lightning", "timm", "pillow"]
    versions = [f"Python {platform.python_version()}", *(f"{x} {version(x)}" for x in libraries)]
    lightly = find_spec("lightly")
    versions.append(f"lightly {version('lightly')}" if lightly else "no lightly, so no DINO peer")
    folders = [x.absolute().name if x else "generated" for x in (bench.images, bench.originals)]
    return {
        "Hardware": machine,
        "Versions": ", ".join(versions),
        "Precision": hardware.choose_precision(device, "auto", bench.sized(224, 48)),
        "Images": "{}; originals: {}".format(*folders),
        "Sizes": bench.sized("full", "SMOKE: a tiny backbone, so the figures mean nothing"),
        "Overrides": " ".join(bench.overrides) or "none",
    }


def read(file: Path) -> list[dict[str, Any]]:
    return list(json.loads(file.read_bytes())) if file.exists() else []


def append(file: Path, record: dict[str, Any]) -> None:
    write_text(file, json.dumps([*read(file), record], indent=1))


def markdown(records: list[dict[str, Any]], titles: Mapping[str, str]) -> Iterator[str]:
    """The lines of a table for each section. Of a case that was measured again, the last counts."""
    groups: dict[str, dict[str, dict[str, Row]]] = {}
    for record in records:
        heading = "\n".join(f"- {key}: {x}" for key, x in record["conditions"].items())
        cases = groups.setdefault(heading, {}).setdefault(record["section"], {})
        cases[record["row"]["case"]] = record["row"]
    for heading, sections in groups.items():
        yield from ("# Benchmarks", "", heading, "")
        for name in filter(sections.__contains__, titles):
            rows = sections[name].values()
            columns = list(dict.fromkeys(column for row in rows for column in row))
            lines = [columns, ["---"] * len(columns)]
            lines += [[cell(row.get(column, "")) for column in columns] for row in rows]
            yield from (f"## {name}", "", titles[name], "")
            yield from (f"| {' | '.join(line)} |" for line in lines)
            yield ""


def cell(value: str | float | Figure) -> str:
    if isinstance(value, dict):
        return f"{cell(value['value'])} ({value['target']}: {value['verdict']})"
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return str(value)


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())
