"""One job of a sweep: running it, here or from a file, and keeping why it failed."""

import json
import signal
import sys
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from datamodules.atomic import write_text
from lesionlab.config.settings import Settings
from lesionlab.console import complain
from lesionlab.execution.options import Options
from lesionlab.execution.team import this_node, with_other_nodes
from lesionlab.execution.tether import hold_on
from lesionlab.failures import message, reported
from lesionlab.job import Job
from lesionlab.launch import quiet_libraries


def run_job(settings: Settings) -> None:
    options = Options(settings.path("runs_dir"), settings.config)
    with_other_nodes(options, lambda: Job(settings).run())


def failure_of(work: Callable[[], object]) -> str:
    """Do the work, and show any error. Returns its message, or "" if there was none."""
    try:
        work()
    except Exception as error:
        if text := message(error):
            complain(text)
            return text
        traceback.print_exc()
        return f"{type(error).__name__}: {str(error).strip().rpartition(chr(10))[2]}"
    return ""


@dataclass(frozen=True)
class Ticket:
    """A job that another process runs. Editing a config while it queues does not change it."""

    stem: Path  # of its files

    @property
    def log(self) -> Path:
        return self.stem.with_suffix(".log")

    def write(self, label: str, settings: Settings) -> None:
        # A sweep can be given the folder of an earlier one.
        self.stem.with_suffix(".outcome").unlink(missing_ok=True)
        job = {"label": label, "settings": asdict(settings), "path": sys.path}
        write_text(self.stem.with_suffix(".json"), json.dumps(job, indent=1))

    def read(self) -> tuple[str, Settings]:
        job = json.loads(self.stem.with_suffix(".json").read_bytes())
        sys.path += [folder for folder in job["path"] if folder not in sys.path]
        return job["label"], Settings(**job["settings"])

    def run(self) -> None:
        _, settings = self.read()
        failure = failure_of(lambda: run_job(settings))
        if this_node(settings["trainer"]) == 0:
            self.close(failure)

    def close(self, failure: str) -> None:
        write_text(self.stem.with_suffix(".outcome"), failure)

    def failure(self) -> str | None:
        """Why the job failed: "" if it did not, and None if it has not ended."""
        outcome = self.stem.with_suffix(".outcome")
        return outcome.read_text(encoding="utf-8") if outcome.exists() else None


if __name__ == "__main__":
    hold_on()
    quiet_libraries()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with reported():
        Ticket(Path(sys.argv[1])).run()
