"""Run the campaign's remembered command in the background, to make its next round."""

import fcntl
import os
import shlex
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

from rich.text import Text

from datamodules.errors import UserError
from lesionlab.campaign.store import Campaign

_TAIL_BYTES = 3000


@dataclass(frozen=True)
class Progress:
    round: int
    # "ended" is a command that stopped, without a known error, and without making the round.
    state: Literal["no command", "ready", "running", "failed", "ended"]
    command: str
    log: str
    tail: str


class NextRound:
    """The command holds a lock on its log, so even a restarted server knows that it is running."""

    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._turn = threading.Lock()

    def start(self, round: int) -> None:
        """Do nothing if `round` is already made or being made."""
        if round != self._campaign.rounds() + 1:
            return
        if any(not query.answer for query in self._campaign.queries()):
            raise UserError("Answer every open query first.")
        remembered = self._campaign.command()
        if remembered is None:
            raise UserError("Run the experiment's command again to make the next round.")
        argv, cwd = remembered
        try:
            with self._turn, self._log(round).open("ab") as log:
                if not _take(log):
                    return
                self._processes[round] = process = subprocess.Popen(
                    argv,
                    cwd=cwd,
                    env=os.environ | {"PYTHONUNBUFFERED": "1"},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,  # Stopping the server must not stop the training.
                )
        except OSError as error:
            raise UserError(
                f"Cannot start the next round: {error}. Run the experiment's command in a terminal."
            ) from error
        threading.Thread(target=process.wait, daemon=True).start()

    def progress(self) -> Progress:
        round = self._campaign.rounds() + 1
        path = self._log(round)
        remembered = self._campaign.command()
        if remembered is None:
            return Progress(round, "no command", "", "", "")
        command = shlex.join(remembered[0])
        if not path.exists():
            return Progress(round, "ready", command, "", "")
        with self._turn, path.open("r+b") as log:
            process = self._processes.get(round)
            running = not _take(log) or (process is not None and process.returncode is None)
            log.seek(max(0, path.stat().st_size - _TAIL_BYTES))
            tail = Text.from_ansi(log.read().decode(errors="replace").strip()).plain
        if running:
            return Progress(round, "running", command, str(path), tail)
        if process is None and not tail:  # It could not be started.
            return Progress(round, "ready", command, "", "")
        failed = process is not None and process.returncode != 0
        return Progress(round, "failed" if failed else "ended", command, str(path), tail)

    def _log(self, round: int) -> Path:
        return self._campaign.folder / f"round-{round}.log"


def _take(log: BinaryIO) -> bool:
    """Lock a file until every process that has inherited it has closed it."""
    try:
        fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
