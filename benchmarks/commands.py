"""The commands, timed as a user runs them."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import nan
from pathlib import Path
from statistics import median

import torch

import lesionlab
from benchmarks import ours, photographs
from benchmarks.bench import Bench
from benchmarks.ledger import Row, at_least, at_most
from benchmarks.stopwatch import now
from lightning_modules.components.features import BATCH


@dataclass(frozen=True)
class Cost:
    """Memory is the peak in MB, sampled on Linux alone. The system can drop `mapped` pages."""

    seconds: float
    anonymous: float
    mapped: float


def command(*arguments: object, fails: bool = False) -> Cost:
    words, peaks = [sys.executable, "-m", "lesionlab", *map(str, arguments)], [0.0, 0.0]
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as child:
            while child.poll() is None:
                peaks = list(map(max, peaks, _resident(child.pid)))
                time.sleep(0.01)
        seconds = time.perf_counter() - started
        if bool(child.returncode) != fails:
            log.seek(0)
            raise RuntimeError(f"{words} ended with status {child.returncode}:\n{log.read()}")
    return Cost(seconds, *peaks)


def startup(bench: Bench) -> Iterator[Row]:
    """Commands that should answer at once, in seconds. Each is the median of three."""
    table = photographs.table(photographs.small(bench), bench.scratch / "few", 32, 16)
    small = ["+experiment=tf_jigsaw", "budget=smoke", "backbone.name=test_resnet"]
    job = bench.job(table, "resnet18", "repeated", *small)
    bench.apart(ours.finish, job)

    def seconds(*arguments: str, fails: bool = False) -> float:
        return median(command(*arguments, fails=fails).seconds for _ in range(3))

    yield {"case": "lesionlab --help", "seconds": at_most(seconds("--help"), 0.5)}
    mistyped = seconds("run", *job, "label_fracton=0.1", fails=True)
    yield {"case": "a mistyped key", "seconds": at_most(mistyped, 3)}
    yield {"case": "a finished job, repeated", "seconds": seconds("run", *job)}


def predict(bench: Bench) -> Iterator[Row]:
    """Prediction against the bare forward pass at the same precision, in images/s.

    Start-up is left out of the speeds and given in seconds: the command on one image, and
    `lesionlab.load` once torch is imported.
    """
    given, count = photographs.small(bench), bench.sized(1000, 40)
    table = photographs.table(given, bench.scratch / "few", 32, 16)
    folder = bench.scratch / "unseen"
    files = photographs.copies(given, folder, count)
    for backbone, fast in (("resnet50", True), ("resnet18", False)):
        job = bench.job(table, backbone, backbone, "+experiment=tf", "finetune.max_steps=1")
        model, out = bench.scratch / f"model-{backbone}", bench.scratch / f"{backbone}.csv"
        command("export", bench.apart(ours.finish, job), "--out", model)
        flags = ["--out", out, *["--fast"] * fast]
        before, every, after = (
            command("predict", model, x, *flags).seconds for x in (files[0], folder, files[0])
        )
        one = min(before, after)
        precision, loading, called, bare = bench.apart(_in_python, model, files, fast=fast)
        for way, start, speed in (
            ("command", one, (count - 1) / (every - one) if every > one else nan),
            ("Python", loading, called),
        ):
            yield {
                "case": f"{backbone}, {precision}, {way}, {count} images",
                "start-up": start,
                "ours": speed,
                "bare": bare,
                "of bare": at_least(speed / bare, 0.85),
            }


@torch.no_grad()
def _in_python(folder: Path, files: list[Path], *, fast: bool) -> tuple[str, float, float, float]:
    started = time.perf_counter()
    model = lesionlab.load(folder, fast=fast)
    loading, device, precision = time.perf_counter() - started, model.device, model.precision
    batch, size = BATCH[device.type], model.backbone.size
    images = torch.rand(batch, size, size, 3, device=device).permute(0, 3, 1, 2)

    def forward() -> float:
        started = now(device)
        with torch.autocast(device.type, precision, enabled=precision != torch.float32):
            model.backbone(images)
        return now(device) - started

    bare = [forward() for _ in range(12)][2:]
    started = time.perf_counter()
    errors = model.predict(files)["error"]
    speed = len(files) / (time.perf_counter() - started)
    assert (errors == "").all()
    bare += [forward() for _ in range(10)]
    return str(precision).removeprefix("torch."), loading, speed, batch / median(bare)


def _resident(process: int) -> list[float]:
    with suppress(OSError, KeyError):  # it has just ended, or this is not Linux
        lines = Path(f"/proc/{process}/status").read_text().splitlines()
        status = dict(line.split(":", 1) for line in lines)
        return [int(status[key].split()[0]) / 1024 for key in ("RssAnon", "RssFile")]
    return [0.0, 0.0]
