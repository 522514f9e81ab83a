"""Time and memory at the usual size of a job, and at ten times that."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import ours, photographs
from benchmarks.bench import Bench
from benchmarks.commands import Cost, command
from benchmarks.ledger import Row, at_most
from lesionlab.results.records import RESULT, read_predictions, read_result

GROWTH = 10
SMALL = ["+experiment=tf", "budget=smoke", "backbone.name=test_resnet"]
SMALL += ["image_size=32", "data.size=32"]
SEEDS, FRACTIONS = 5, (0.01, 0.03, 0.1, 0.3, 1.0)


def scale(bench: Bench) -> Iterator[Row]:
    """Each command at one size and at ten times that, in seconds and peak MB.

    Memory is anonymous memory. Mapped pages, of the cache and of libraries, are given apart.
    """
    images, results = bench.sized((15_000, 100), (100, 2))
    usual, large = (_jobs(bench, count) for count in (images, GROWTH * images))
    for name in usual:
        yield _row(f"{name}, {images:,} images", usual[name], large[name])
    table = photographs.table(_tiny(bench), bench.scratch / "reported", 64, 0, held=200)
    real = bench.apart(ours.finish, bench.job(table, "resnet18", "original", *SMALL))
    costs = (_report(bench, real, count) for count in (results, GROWTH * results))
    yield _row(f"report, {results:,} results", *costs)


def _row(case: str, usual: Cost, large: Cost) -> Row:
    return {
        "case": case,
        "seconds": usual.seconds,
        "seconds at 10x": large.seconds,
        "growth": at_most(large.seconds / usual.seconds, GROWTH),
        "memory": usual.anonymous,
        "memory at 10x": large.anonymous,
        "mapped": usual.mapped,
        "mapped at 10x": large.mapped,
    }


def _tiny(bench: Bench) -> list[Path]:
    return photographs.generated(bench, 32, 1.0)


def _jobs(bench: Bench, count: int) -> dict[str, Cost]:
    folder, held = bench.scratch / f"images-{count}", count // 20
    table = photographs.table(_tiny(bench), folder, count - 2 * held, 0, held)
    job = bench.job(table, "resnet18", f"runs-{count}", *SMALL)
    return {
        "data check, which fills the cache": command("data", "check", *job),
        "planning": command("run", *job, "dry_run=true"),
        "a first smoke job": command("run", *job),
        "the job repeated": command("run", *job),
    }


def _report(bench: Bench, real: Path, count: int) -> Cost:
    """On made-up results: a real one with noise added, as experiments x fractions x seeds."""
    runs, result = bench.scratch / f"results-{count}", read_result(real)
    shutil.copytree(real.parents[1] / "stages", runs / "stages")
    scored = [(x, read_predictions(real.parents[1] / x.predictions)) for x in result.evaluations]
    rng = np.random.default_rng(0)
    for number in range(count):
        experiment, cell = divmod(number, SEEDS * len(FRACTIONS))
        folder, evaluations = runs / "results" / str(number), []
        folder.mkdir(parents=True)
        for at, (evaluation, rows) in enumerate(scored):
            file = f"results/{number}/{at}.csv"
            noisy = rows.assign(logit=rows["label"] + rng.normal(size=len(rows)))
            noisy.to_csv(runs / file, index=False)
            recipe = f"{evaluation.recipe}{experiment}"
            evaluations.append(replace(evaluation, predictions=file, recipe=recipe))
        made = replace(
            result,
            experiment=f"experiment{experiment}",
            label_fraction=FRACTIONS[cell // SEEDS],
            seed=cell % SEEDS,
            evaluations=evaluations,
        )
        (folder / RESULT).write_text(made.to_json(), encoding="utf-8")
    return command("report", runs, "--out", runs / "report")
