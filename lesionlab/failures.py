"""Errors that a user can put right end in a short message. Any other shows its traceback."""

import errno
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from datamodules.errors import UserError

KEPT = "Finished work is kept: repeat the command to go on."
STOPPED = 130  # the status after Ctrl-C
_STOPPED = f"Stopped. {KEPT}"
_ELSEWHERE = "or choose another place with runs_dir=, cache_dir= or --out"
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FIXES = {
    **dict.fromkeys(_FULL, f"Make room on the disk, {_ELSEWHERE}. {KEPT}"),
    errno.ENOENT: "Check the path, or put the file back.",
    **dict.fromkeys(
        [errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.EISDIR],
        f"Check its permissions, {_ELSEWHERE}.",
    ),
}


def message(error: BaseException) -> str | None:
    """What to tell the user; None if the error is not theirs to put right."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return _STOPPED
    if isinstance(error, FloatingPointError):
        return f"{error} Try a lower learning rate (the stage's lr=), or trainer.precision=32."
    if isinstance(error, OSError) and error.errno in _FIXES:
        file = error.filename2 or error.filename  # of a copy's two, the one that is written
        place = f": {file}" if file else ""
        return f"{error.strerror}{place}. {_FIXES[error.errno]}"
    # A writer that cannot close its file, as torch's on a full disk, raises an error of its own.
    first = error.__context__
    if isinstance(error, Exception) and isinstance(first, OSError) and first.errno in _FULL:
        return message(first)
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
        raise SystemExit(STOPPED if isinstance(error, KeyboardInterrupt) else 1) from None


def handle_ctrl_c() -> None:
    """Make Ctrl-C work wherever it lands. Call it before the imports, which take seconds."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job ignores it
        signal.signal(signal.SIGINT, _interrupt)
        sys.unraisablehook = _unraisable


def _interrupt(number: int, frame: FrameType | None) -> None:
    """A half-imported library may swallow the interrupt, turn it into another error, or abort.

    Ending at once loses nothing, as every write survives a kill.
    """
    if any(x.f_code.co_name == "_find_and_load" for x, _ in traceback.walk_stack(frame)):
        os.write(2, f"Error: {_STOPPED}\n".encode())
        os._exit(STOPPED)
    raise KeyboardInterrupt


def _unraisable(event: "sys.UnraisableHookArgs") -> None:
    """Python drops an interrupt that lands in a finaliser, so it is sent again after that."""
    if event.exc_type is KeyboardInterrupt:
        threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT)).start()
    else:
        sys.__unraisablehook__(event)
