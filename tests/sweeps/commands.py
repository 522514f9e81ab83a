"""Sweeps as processes of their own, with the experiments and the watcher of `mounted/`."""

import os
import subprocess
import sys
import time
from pathlib import Path

from tests.running import ROOT, SMALL, SYNTHETIC

MOUNTED = Path(__file__).parent / "mounted"


class Bench:
    """A folder with `runs/`, and with what the witness writes."""

    def __init__(self, folder):
        self.folder, self.runs = folder, folder / "runs"
        folder.mkdir(exist_ok=True)

    def start(self, *overrides, **environment):
        given = [*SYNTHETIC, *SMALL, f"runs_dir={self.runs}", "checkpoint_seconds=0", *overrides]
        last = {override.partition("=")[0]: override for override in given}
        return subprocess.Popen(
            [sys.executable, "run.py", "--config-dir", MOUNTED, *last.values()],
            cwd=ROOT,
            env=os.environ | {"WITNESS": str(self.folder)} | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *overrides, status=0, **environment):
        return ended(self.start(*overrides, **environment), status)

    def tell(self, act):
        (self.folder / act).touch()

    def until_hanging(self, process):
        flag = self.folder / "hanging"
        wait_for(lambda: flag.exists() or process.poll() is not None)
        assert flag.exists(), process.stdout.read()
        flag.unlink()

    def starts(self):
        """Each attempt at a stage: its name, and the step that it began at."""
        lines = (self.folder / "starts").read_text().splitlines()
        return [(line.rpartition("-")[0], int(line.split()[1])) for line in lines]

    def living(self):
        """The processes that have trained, and have not ended."""
        pids = ",".join(file.stem for file in self.folder.glob("*.pid"))
        found = subprocess.run(["ps", "-o", "stat=", "-p", pids], capture_output=True, text=True)
        return [state for state in found.stdout.split() if not state.startswith("Z")]

    def results(self):
        return sorted(self.runs.glob("results/*"))

    def outputs(self):
        """The bytes of every weight and prediction."""
        files = [*self.runs.glob("stages/*/*.safetensors"), *self.runs.glob("results/*/*.csv")]
        return {str(file.relative_to(self.runs)): file.read_bytes() for file in files}


def ended(process, status=0):
    try:
        output, _ = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == status, output
    assert "Traceback" not in output, output
    return output


def wait_for(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
