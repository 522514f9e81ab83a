"""Errors that a user can put right end in a short message. Any other shows its traceback."""

import errno
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from datamodules.errors import UserError

KEPT = "Finished work is kept: repeat the command to go on."
_FIXES = {
    **dict.fromkeys([errno.ENOSPC, errno.EDQUOT, errno.EFBIG], f"Make room on the disk. {KEPT}"),
    **dict.fromkeys(
        [errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.EISDIR],
        "Check its permissions, or choose another place: runs_dir= sets where a run writes.",
    ),
}


def message(error: BaseException) -> str | None:
    """What to tell the user; None if the error is not theirs to put right."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return f"Stopped. {KEPT}"
    if isinstance(error, FloatingPointError):
        return f"{error} Try a lower learning rate (the stage's lr=), or trainer.precision=32."
    if isinstance(error, OSError) and error.errno in _FIXES:
        place = f": {error.filename}" if error.filename else ""
        return f"{error.strerror}{place}. {_FIXES[error.errno]}"
    return None


def killed(who: str, status: int) -> str:
    """What to tell the user of a process that ended with this status, and without a word."""
    if status >= 0:
        return f"{who} ended with status {status}. {KEPT}"
    hint = ", as happens when memory runs out" if status == -signal.SIGKILL else ""
    return f"{who} was killed by {signal.Signals(-status).name}{hint}. {KEPT}"


@contextmanager
def reported() -> Iterator[None]:
    """End the process with a message and a non-zero status."""
    try:
        yield
    except BaseException as error:
        text = message(error)
        if text is None:
            raise
        from lesionlab.console import complain

        complain(text)
        raise SystemExit(130 if isinstance(error, KeyboardInterrupt) else 1) from None
