"""Running jobs from tests: in this process, which is quick, or as a user would."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd

from lesionlab.config.compose import settings_for
from lesionlab.job import Job
from lesionlab.planning.reading import forget

ROOT = Path(__file__).parents[1]
SMALL = ["budget=smoke", "logger=csv", "trainer=cpu"]
SYNTHETIC = ["data=synthetic", "data.lesions=80", "data.pixels=48"]


def planned(runs_dir, experiment, *overrides, data=SYNTHETIC):
    forget()
    given = [f"+experiment={experiment}", *data, *SMALL, f"runs_dir={runs_dir}", *overrides]
    last = {override.partition("=")[0]: override for override in given}
    return Job(settings_for(list(last.values())))


def run(runs_dir, experiment, *overrides, data=SYNTHETIC):
    """The finished job's result folder."""
    return planned(runs_dir, experiment, *overrides, data=data).run()


def statuses(job):
    """For each stage name, the set of its statuses in the plan."""
    found = {}
    for stage in job.stages.values():
        found.setdefault(stage.name, set()).add(job.store.status(stage))
    return found


def table(folder):
    return pd.read_csv(folder / "results.csv")


def result(folder):
    return json.loads((folder / "result.json").read_text())


def model(folder):
    """The folder of the job's last stage."""
    return folder.parents[1] / result(folder)["model"]


def command(*arguments, **options):
    """`lesionlab ...` as a process of its own."""
    options = {"cwd": ROOT, "stdin": subprocess.DEVNULL, "timeout": 300} | options
    words = [sys.executable, "-m", "lesionlab", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, check=False, **options)
