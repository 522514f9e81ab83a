"""The entry point behind `python run.py` and `lesionlab run`."""

import logging

from lesionlab.failures import handle_ctrl_c


def quiet_libraries() -> None:
    """Leave out their remarks on things that they cope with, and that change no result."""
    # A new or read-only home folder. Every run meets this, as torchmetrics imports it.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    # A request that waits for a thread, as a page's thumbnails do.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    # A traceback for each line of W&B's own log that a full disk has no room for.
    logging.raiseExceptions = False


def main() -> None:
    handle_ctrl_c()
    quiet_libraries()
    from lesionlab import hydra_app

    hydra_app.main()
