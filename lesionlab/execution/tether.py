"""Child processes that end with their parent, even if it gets SIGKILL.

A child's standard input is a pipe that only the parent can write to. The system closes it when
the parent ends, in whatever way, and the child's own children inherit it.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO

GRACE_SECONDS = 5


@contextmanager
def tethered(
    module: str, *arguments: object, environment: Mapping[str, str], log: IO[bytes] | None = None
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a module that calls `hold_on`, for no longer than the block. It sees our `sys.path`."""
    with subprocess.Popen(
        [sys.executable, "-m", module, *map(str, arguments)],
        env={**os.environ, **environment, "PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        start_new_session=True,  # Ctrl-C then reaches only the parent, which alone reports it
    ) as child:
        try:
            yield child
        finally:
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(GRACE_SECONDS)


def hold_on() -> None:
    """End this process when its parent ends. Call it before any slow import."""

    def wait() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
