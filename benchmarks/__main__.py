"""python -m benchmarks [SECTIONS] [OPTIONS]"""

import inspect
import sys
import tempfile
import time
import traceback
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from benchmarks import agreement, commands, decoding, ledger, ours, scale, training
from benchmarks.bench import BACKBONES, Bench
from benchmarks.stopwatch import Pace
from datamodules.errors import UserError, nearest
from lesionlab.failures import reported

SECTIONS = {
    section.__name__: section
    for section in (
        *(agreement.agreement, training.stages, training.originals, training.rounds),
        *(decoding.cache, commands.predict, commands.startup, scale.scale),
    )
}
USUAL = {
    "cpu": ["stages", "originals", "rounds", "cache", "predict", "startup"],
    "cuda": ["agreement", "stages"],
}
STEPS_IN_A_LAP = {"cpu": 1, "cuda": 10}
Names = list[str] | None


def main(
    sections: Annotated[Names, Argument(help=f"Of {', '.join(SECTIONS)}.")] = None,
    device: Annotated[str, Option(help="cpu, or cuda to check and time the GPU path.")] = "cpu",
    backbone: Annotated[Names, Option(help=f"For stages: {', '.join(BACKBONES)}.")] = None,
    stage: Annotated[Names, Option(help=f"Of {', '.join(ours.STAGES)}.")] = None,
    images: Annotated[Path | None, Option(help="A folder of small JPEGs.")] = None,
    originals: Annotated[Path | None, Option(help="A folder of multi-megapixel JPEGs.")] = None,
    override: Annotated[Names, Option(help="A Hydra override for our jobs.")] = None,
    laps: Annotated[int, Option(min=1, help="Timed steps; on a GPU, tens of steps.")] = 6,
    seconds: Annotated[float, Option(min=0.01, help="Stop once the laps took this long.")] = 4.0,
    smoke: Annotated[bool, Option("--smoke", help="Only try the harness out.")] = False,
    show: Annotated[bool, Option("--show", help="Only print the saved results.")] = False,
    out: Annotated[Path, Option(help="Results are added to this.")] = Path("runs/benchmarks.json"),
) -> None:
    """Measure speed on random weights, and print Markdown tables of all saved results.

    By default the images are generated, and scale is left out. Options that name things repeat.
    """
    _known([device], USUAL)
    names = [] if show else _known(sections or USUAL[device], SECTIONS)
    with tempfile.TemporaryDirectory(prefix="lesionlab-benchmarks-") as scratch:
        bench = Bench(
            scratch=Path(scratch),
            device=device,
            pace=Pace(laps, seconds, STEPS_IN_A_LAP[device]),
            backbones=_known(backbone or list(BACKBONES), BACKBONES),
            stages=_known(stage or list(ours.STAGES), ours.STAGES),
            images=images,
            originals=originals,
            overrides=override or [],
            smoke=smoke,
        )
        failed = [name for name in names if not _measure(name, bench, out)]
    titles = {name: inspect.getdoc(section) or "" for name, section in SECTIONS.items()}
    print("\n".join(ledger.markdown(ledger.read(out), titles)))
    if failed:
        raise UserError(f"These sections failed: {', '.join(failed)}. See above for why.")


def _measure(name: str, bench: Bench, out: Path) -> bool:
    """Says whether the section went well. One that fails does not stop the others."""
    shared = {"section": name, "conditions": ledger.conditions(bench), "pace": asdict(bench.pace)}
    started, missed = time.monotonic(), False
    try:
        for row in SECTIONS[name](bench):
            ledger.append(out, shared | {"row": row})
            cells = "; ".join(f"{key}: {ledger.cell(x)}" for key, x in row.items())
            print(f"[{name}, {time.monotonic() - started:.0f} s] {cells}", file=sys.stderr)
            missed |= any(isinstance(x, dict) and x["verdict"] != "met" for x in row.values())
    except UserError:
        raise
    except Exception:
        traceback.print_exc()
        return False
    return not (missed and name == "agreement")


def _known(names: list[str], known: Collection[str]) -> list[str]:
    for name in names:
        if name not in known:
            raise UserError(f"There is no '{name}' to measure. {nearest(name, known)}")
    return list(dict.fromkeys(names))


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    with reported():
        app(prog_name="python -m benchmarks")
