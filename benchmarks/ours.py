"""Our side: real jobs, with their own Trainer, callbacks and views."""

from pathlib import Path
from typing import Any

from benchmarks.bench import Bench
from benchmarks.stopwatch import Measured, Timing
from lesionlab.config.compose import settings_for
from lesionlab.job import Job

_LONG = ["pretext.epochs=1000", "pretext.epoch_steps=null", "pretext.max_steps=null"]
_DINO = ["+experiment=dino_retrain", *_LONG]
# For each case, the stage that is timed and the overrides that keep it going for long enough.
STAGES = {
    "jigsaw": ("pretext", ["+experiment=tf_jigsaw", *_LONG]),
    "rotation": ("pretext", ["+experiment=tf_rotation", *_LONG]),
    "dino_head": ("pretext", [*_DINO, "pretext.head_epochs=1000"]),
    "dino_full": ("pretext", [*_DINO, "pretext.head_epochs=0"]),
    "finetune": (
        "finetune",
        [
            *("+experiment=tf", "augment=true", "finetune.patience=null"),
            *("finetune.epochs=1000", "finetune.max_steps=null"),
        ],
    ),
    "dann": (
        "dann",
        [
            *("+experiment=dino_dann", "stages=[dann]", "target=target"),
            *("dann.trainable=all", "dann.augment=true", "dann.epochs=1000"),
        ],
    ),
}


def stage_job(
    bench: Bench, table: Path, backbone: str, case: str, batch: int | None
) -> tuple[str, list[str]]:
    """The stage's name and the job's overrides. With no `batch`, the budget's own is used."""
    name, own = STAGES[case]
    sizes = [f"{name}.batch_size={batch // 2 if case == 'dann' else batch}"] if batch else []
    return name, bench.job(table, backbone, "training", *own, *sizes)


def watched(name: str, overrides: list[str], watcher: dict[str, Any]) -> Any:
    """Run a job until a watcher of the stage `name` raises `Measured`. Returns what it found."""
    settings = settings_for(overrides)
    stage = settings.stages[name]
    # The online probe works between epochs, at a cost that is set by its own options.
    stage["watchers"] = stage.get("watchers", {}) | {"probe": None, "benchmark": watcher}
    try:
        Job(settings).run()
    except Measured as measured:
        return measured.args[0]
    raise RuntimeError(f"{name} ended before it was measured.")


def timed(bench: Bench, name: str, overrides: list[str], *, ceiling: bool) -> Timing:
    watcher = {"_target_": "benchmarks.stopwatch.Stopwatch", "pace": bench.pace, "ceiling": ceiling}
    timing: Timing = bench.apart(watched, name, overrides, watcher)
    return timing


def finish(overrides: list[str]) -> Path:
    """Run a job to its end. Returns its result's folder."""
    folder = Job(settings_for(overrides)).run()
    assert folder is not None
    return folder
