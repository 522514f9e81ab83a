"""Reads offline W&B runs: `from tests.tracking.offline_runs import read_runs`."""

import json
import subprocess
import sys
from dataclasses import dataclass

from pandas import json_normalize

from lesionlab.tracking.dashboard import SECTIONS


@dataclass
class OfflineRun:
    id: str
    name: str
    group: str
    job_type: str  # "training" or "result"
    tags: list
    config: dict
    summary: dict
    history: list
    exit_code: int | None  # None if the run was never finished
    records: list  # everything that a sync would upload, apart from the run's files/ folder

    def keys(self):
        """What a panel can name: metrics, axes and dotted config keys."""
        return {*self.summary, *json_normalize(self.config)}.union(*self.history)

    def curve(self, x, y):
        return [(row[x], row[y]) for row in self.history if y in row]


def read_runs(runs_dir):
    """Every run under `runs_dir/wandb`, oldest first."""
    runs = [_read(folder) for folder in runs_dir.glob("wandb/offline-run-*")]
    return sorted(runs, key=lambda run: _of("run", run.records)[0]["start_time"])


def _of(kind, records):
    return [record[kind] for record in records if record["type"] == kind]


def _read(folder):
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", folder]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    records = [json.loads(line) for line in lines]
    run = _of("run", records)[0]
    updates = [summary.get("update", {}) for summary in _of("summary", records)]
    return OfflineRun(
        id=run["run_id"],
        name=run["display_name"],
        group=run["run_group"],
        job_type=run["job_type"],
        tags=run.get("tags", []),
        config={key: value for key, value in run["config"]["update"].items() if key != "_wandb"},
        summary={k: v for update in updates for k, v in update.items() if not k.startswith("_")},
        history=[history["item"] for history in _of("history", records)],
        exit_code=next((end["exit_code"] for end in _of("exit", records)), None),
        records=records,
    )


def plotted_keys():
    """Every metric, axis and dotted config key that the workspace reads. W&B checks none."""
    panels = [panel for section in SECTIONS.values() for panel in section]
    return {key for panel in panels for key in (*panel.keys, panel.x, panel.group_by) if key}
