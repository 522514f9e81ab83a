"""Opens and finishes W&B runs. A W&B failure is a warning, never the end of a job.

wandb is imported on first use, since planning and reusing stages must not wait for it.
"""

import logging
import os
import re
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from datamodules.errors import UserError, nearest
from lesionlab.results.records import Result
from lesionlab.tracking.result_run import AXES, ResultRun

if TYPE_CHECKING:
    import wandb
    from pytorch_lightning.loggers import Logger

log = logging.getLogger(__name__)

Mode = Literal["online", "offline", "disabled"]
MODES = ("auto", "online", "offline", "disabled")
STEP = "trainer/global_step"
COMPARE = "compare"  # the section of a run's config that the dashboard groups by
TRAINING, RESULT = "training", "result"  # job types
LONGEST_TAG, LONGEST_GROUP = 64, 128  # W&B refuses a run with longer ones
SETTINGS: dict[str, Any] = {
    # Only what this module logs leaves the machine.
    "console": "off",
    "save_code": False,
    "disable_code": True,
    "disable_git": True,
    "label_disable": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
    # By default W&B waits for ever on a server that has gone away. These are seconds.
    "init_timeout": 15,
    "finish_timeout": 30,
    "finish_timeout_raises": True,
    "reinit": "create_new",
    "use_dot_wandb": False,
}


def user_settings() -> "wandb.Settings":
    """What the user's W&B settings files and variables say. Connects to nothing."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    # As a setting of the run it would come too late for the lines about logging in.
    os.environ.setdefault("WANDB_SILENT", "true")
    import wandb

    folder = Path(os.environ.get("WANDB_CONFIG_DIR", "~/.config/wandb")).expanduser()
    settings = wandb.Settings(settings_system=str(folder / "settings"))
    settings.update_from_system_settings()
    settings.update_from_env_vars(dict(os.environ))
    return settings


def logged_in() -> bool:
    """Whether there are credentials for the user's W&B server. They are not tried."""
    settings = user_settings()
    from wandb.errors import AuthenticationError
    from wandb.sdk.lib.wbauth import read_netrc_auth

    try:
        return bool(
            settings.api_key
            or settings.identity_token_file
            or read_netrc_auth(host=settings.base_url)
        )
    except AuthenticationError:  # the netrc entry is not a W&B key
        return False


def choose_mode(asked: str) -> Mode:
    """The mode that runs open in. Never online without credentials, where W&B would prompt."""
    configured = user_settings().mode
    wanted = configured if asked == "auto" else asked
    if wanted == "disabled":
        return "disabled"
    if wanted not in ("offline", "dryrun") and logged_in():
        return "online"
    if asked == "online":
        log.warning("Not logged in to W&B, so its runs are kept offline. Run `wandb login`.")
    return "offline"


@contextmanager
def _tolerated() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("W&B failed, and the job goes on without it: %s", error)


class Tracker:
    """The W&B runs of one job. Their files go under `runs_dir/wandb`."""

    def __init__(
        self, runs_dir: Path, project: str, entity: str | None, mode: str, tags: Sequence[str]
    ) -> None:
        if mode not in MODES:
            raise UserError(f"logger.mode={mode} is not a mode. {nearest(str(mode), MODES)}")
        self._runs_dir = runs_dir.absolute()
        self._project, self._entity, self._asked, self._tags = project, entity, mode, tags

    @cached_property
    def _mode(self) -> Mode:
        with _tolerated():
            return choose_mode(self._asked)
        return "disabled"

    @contextmanager
    def training(self, name: str, key: str, config: dict[str, Any]) -> Iterator["Logger"]:
        """A Lightning logger for one attempt at the stage `key`. Call it on rank 0 only."""
        from lesionlab.tracking.lightning_logger import MetricsLogger

        with self._run(TRAINING, f"{name} {key[:8]}", key, config, [name], {"*": STEP}) as run:

            def send(metrics: Mapping[str, float], step: int | None) -> None:
                nonlocal run
                # It is put back only if it takes the metrics, so a broken run warns once.
                working, run = run, None
                if working:
                    with _tolerated():
                        working.log({**metrics, STEP: step})
                        run = working

            yield MetricsLogger(send)

    def result(self, result: Result, table: pd.DataFrame) -> None:
        """The job's one result run, which alone has test metrics."""
        with _tolerated():
            content = ResultRun(self._runs_dir, result, table)
            compare = content.comparison()
            config, group = {**result.config, COMPARE: compare}, compare["group"]
            tags = [result.experiment, "synthetic" if result.synthetic else result.data]
            tags += [f"{name}={compare[name]}" for name in ("label_fraction", "seed")]
            with self._run(RESULT, f"{group} seed {result.seed}", group, config, tags, AXES) as run:
                if run:
                    for point in content.history():
                        run.log(point)
                    run.summary.update(content.summary())

    def failure(self, config: dict[str, Any], message: str) -> None:
        """A result run marked failed, for a job that raised.

        A message can name images, so W&B gets only the error's class, if the message starts
        with it. The whole stays in the run's folder, outside the part that is uploaded.
        """
        if self._mode == "disabled":
            return
        try:
            self._require_room()
        except OSError:  # the job's own message is about the same disk
            return
        kind = re.match(r"[A-Za-z]*(Error|Exception|Interrupt)\b", message)
        with _tolerated(), self._run(RESULT, "failed", "failed", config, ["failed"], {}, 1) as run:
            if run:
                run.summary["error"] = kind[0] if kind else "Error"
                Path(run.dir).with_name("failure.txt").write_text(message, encoding="utf-8")

    def advice(self) -> str | None:
        """How to upload the runs, if they are kept offline."""
        if self._mode != "offline":
            return None
        runs = f"{quote(str(self._runs_dir / 'wandb'))}/offline-run-*"
        return f"W&B runs are kept offline. To upload them: wandb login && wandb sync {runs}"

    @contextmanager
    def _run(
        self,
        job_type: str,
        name: str,
        group: str,
        config: dict[str, Any],
        tags: list[str],
        axes: Mapping[str, str],
        exit_code: int = 0,
    ) -> Iterator["wandb.Run | None"]:
        """A run that is always finished, or None if W&B is disabled or broken."""
        run = None
        try:
            with _tolerated():
                if run := self._open(job_type, name, group, config, tags):
                    for keys, axis in axes.items():
                        run.define_metric(axis, hidden=True)
                        run.define_metric(keys, step_metric=axis)
            yield run
        except BaseException:
            exit_code = 1
            raise
        finally:
            if run:
                with _tolerated():
                    self._finish(run, exit_code)

    def _open(
        self, job_type: str, name: str, group: str, config: dict[str, Any], tags: list[str]
    ) -> "wandb.Run | None":
        if self._mode == "disabled":
            return None
        self._require_room()
        import wandb

        # Where W&B's service writes its own log, which is otherwise in the home folder.
        os.environ.setdefault("WANDB_CACHE_DIR", str(self._runs_dir / "wandb" / "cache"))
        try:
            return wandb.init(
                id=uuid.uuid4().hex[:12],  # an inherited WANDB_RUN_ID would merge the runs
                dir=self._runs_dir,
                project=self._project,
                entity=self._entity,
                mode=self._mode,
                job_type=job_type,
                name=name,
                group=group[-LONGEST_GROUP:],
                tags=sorted({str(tag)[:LONGEST_TAG] for tag in [*self._tags, *tags]} - {""}),
                config=config,
                settings=wandb.Settings(**SETTINGS),
            )
        except Exception as error:
            if self._mode == "offline":
                self._mode = "disabled"
                raise
            log.warning("W&B could not go online, so its runs are kept offline: %s", error)
            self._mode = "offline"
            return self._open(job_type, name, group, config, tags)

    def _require_room(self) -> None:
        """Where it cannot write, W&B moves to the temporary folder and prints its service's log."""
        folder = self._runs_dir / "wandb"
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as trial:
            trial.write(b"trial")

    def _finish(self, run: "wandb.Run", exit_code: int) -> None:
        folder = quote(str(Path(run.dir).parent))
        try:
            run.finish(exit_code)
        except TimeoutError:
            log.warning("W&B stopped answering. Later, run: wandb sync --include-online %s", folder)
            self._mode = "offline"
