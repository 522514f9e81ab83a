"""What a sweep would do: each distinct stage once, however many jobs need it."""

from collections import Counter
from dataclasses import dataclass, field

from lesionlab.console import say, show_table
from lesionlab.job import Job

_STATES = {"reused": "done", "resumed": "begun", "new": "to do"}


@dataclass
class _Entry:
    name: str
    state: str
    steps: int
    jobs: list[list[str]] = field(default_factory=list)  # the overrides that set each apart


class DryRun:
    def __init__(self) -> None:
        self.entries: dict[str, _Entry] = {}  # by folder
        self.unplanned = 0
        self.budgets: set[str] = set()

    def add(self, label: str, job: Job) -> None:
        self.unplanned += job.unplanned
        self.budgets.add(job.settings["budget"]["name"])
        for stage in job.stages.values():
            entry = _Entry(stage.name, _STATES[job.store.status(stage)], stage.steps)
            self.entries.setdefault(job.store.folder(stage).name, entry).jobs.append(label.split())

    def show(self) -> None:
        trained = {folder: x for folder, x in self.entries.items() if x.steps}
        rows: list[list[object]] = [
            [folder, x.state, f"{x.steps:,}", len(x.jobs), _shared(x.jobs)]
            for folder, x in trained.items()
        ]
        others = Counter((x.name, x.state) for x in self.entries.values() if not x.steps)
        rows += [[f"{name} x {n}", state, "", "", ""] for (name, state), n in others.items()]
        show_table(["stage", "state", "steps", "jobs", "for"], rows)
        left = [x.steps for x in trained.values() if x.state != "done"]
        say(
            f"{len(left)} of {len(trained)} stages are left to train, with up to {sum(left):,} "
            f"steps (budget {', '.join(sorted(self.budgets))})."
        )
        if self.unplanned:
            say(f"Up to {self.unplanned} rounds follow, which depend on queries yet to be chosen.")


def _shared(jobs: list[list[str]]) -> str:
    return " ".join(word for word in jobs[0] if all(word in job for job in jobs))
