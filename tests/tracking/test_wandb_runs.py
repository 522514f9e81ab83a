import json
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
import wandb

from datamodules.errors import UserError
from lesionlab.tracking import wandb_runs
from lesionlab.tracking.wandb_runs import Tracker, choose_mode
from tests.tracking.offline_runs import read_runs

KEY = "0" * 40


def tracker_at(runs_dir, mode="offline", project="lesionlab"):
    return Tracker(runs_dir, project, None, mode, [])


@pytest.mark.parametrize(
    ("asked", "variables", "netrc", "mode"),
    [
        ("auto", {}, None, "offline"),
        ("auto", {"WANDB_API_KEY": KEY}, None, "online"),
        ("auto", {}, f"machine wandb.invalid login user password {KEY}", "online"),
        ("auto", {}, f"machine other.invalid login user password {KEY}", "offline"),
        ("auto", {}, "default login anonymous password guest", "offline"),
        ("auto", {}, "not a netrc file", "offline"),
        ("auto", {"WANDB_API_KEY": KEY, "WANDB_MODE": "offline"}, None, "offline"),
        ("auto", {"WANDB_API_KEY": KEY, "WANDB_MODE": "disabled"}, None, "disabled"),
        ("auto", {"WANDB_MODE": "online"}, None, "offline"),
        ("online", {}, None, "offline"),
        ("online", {"WANDB_API_KEY": KEY, "WANDB_MODE": "offline"}, None, "online"),
        ("offline", {"WANDB_API_KEY": KEY}, None, "offline"),
    ],
)
def test_online_only_with_credentials(home, monkeypatch, asked, variables, netrc, mode):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    if netrc:
        (home / ".netrc").write_text(netrc)
    assert choose_mode(asked) == mode


def test_the_wandb_offline_command_is_respected(home, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    (home / "settings").write_text("[default]\nmode = offline\n")
    assert choose_mode("auto") == "offline"


def test_error_reporting_is_off_unless_the_user_set_it(home, monkeypatch):
    monkeypatch.delenv("WANDB_ERROR_REPORTING")
    choose_mode("auto")
    assert os.environ["WANDB_ERROR_REPORTING"] == "false"


def test_a_mistyped_mode_is_refused(tmp_path):
    with pytest.raises(UserError, match="Did you mean 'offline'"):
        tracker_at(tmp_path, "ofline")


def test_an_empty_home_and_no_input_give_a_quiet_offline_run(tmp_path):
    script = """
import sys
from pathlib import Path
from lesionlab.tracking.wandb_runs import Tracker
tracker = Tracker(Path("my runs"), "lesionlab", None, "auto", [])
assert not {"wandb", "torch"} & set(sys.modules)
print(tracker.advice() or sys.exit("not offline"))
tracker.failure({}, "")
assert "torch" not in sys.modules
"""
    (tmp_path / "home").mkdir()
    variables = {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=variables | {"WANDB_ERROR_REPORTING": "false"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.endswith(f"wandb sync '{tmp_path}/my runs/wandb'/offline-run-*\n")
    assert len(list(tmp_path.glob("my runs/wandb/offline-run-*"))) == 1
    assert not list((tmp_path / "home").iterdir())


def test_a_job_that_raises_leaves_failed_runs_and_the_next_gets_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_RUN_ID", "inherited")
    first, second = tracker_at(tmp_path), tracker_at(tmp_path)
    with pytest.raises(KeyboardInterrupt), first.training("finetune", "key", {"seed": 0}):
        raise KeyboardInterrupt
    first.failure({"seed": 0}, "OSError: PRIVATE_1.jpg is cut short")
    with second.training("finetune", "key", {"seed": 1}):
        pass

    runs = read_runs(tmp_path)
    assert [(run.job_type, run.config["seed"], run.exit_code) for run in runs] == [
        ("training", 0, 1),
        ("result", 0, 1),
        ("training", 1, 0),
    ]
    assert len({run.id for run in runs}) == 3
    assert runs[0].group == runs[2].group == "key"
    assert runs[1].summary == {"error": "OSError"}
    assert "PRIVATE" not in json.dumps(runs[1].records)
    assert "PRIVATE_1.jpg" in next(tmp_path.glob("wandb/offline-*/failure.txt")).read_text()
    assert not list(tmp_path.glob("wandb/offline-*/files/*"))


def test_a_training_run_has_its_config_and_steps(logged_job):
    training, _, _ = logged_job
    assert training.config == {"optimizer": {"lr": 0.1}}
    assert training.curve("trainer/global_step", "val/roc_auc") == [(7, 0.5)]
    assert training.tags == ["2025", "aada", "x" * 64]


def test_no_id_console_file_or_system_record_is_sent(logged_job):
    for run in logged_job[:2]:
        assert "PRIVATE" not in json.dumps(run.records)
        kinds = {record["type"] for record in run.records}
        assert kinds == {"header", "run", "telemetry", "metric", "history", "summary", "exit"}


def test_a_trainer_logs_through_the_logger(tmp_path):
    from pytorch_lightning import Trainer
    from pytorch_lightning.demos.boring_classes import BoringModel
    from pytorch_lightning.loggers import CSVLogger

    class Model(BoringModel):
        def on_train_batch_start(self, batch, index):
            self.log("train/loss", 10.0 + index)

    with tracker_at(tmp_path).training("finetune", "key", {}) as logger:
        Trainer(
            logger=[CSVLogger(tmp_path), logger],
            accelerator="cpu",
            max_steps=2,
            log_every_n_steps=1,
            enable_checkpointing=False,
        ).fit(Model())
    (run,) = read_runs(tmp_path)
    assert run.curve("trainer/global_step", "train/loss") == [(0, 10), (1, 11)]


def test_a_run_that_wandb_refuses_does_not_stop_the_job(tmp_path, make_job, caplog):
    tracker = tracker_at(tmp_path, project="no/slashes")
    with tracker.training("finetune", "key", {}) as logger:
        logger.log_metrics({"train/loss": 1.0}, 0)
    tracker.result(*make_job(tmp_path)[:2])
    assert caplog.text.count("W&B failed") == 1
    assert tracker.advice() is None


def test_a_run_that_breaks_midway_warns_once_and_is_finished(tmp_path, monkeypatch, caplog):
    run = Mock(dir=tmp_path, log=Mock(side_effect=BrokenPipeError))
    monkeypatch.setattr(wandb, "init", lambda **_: run)
    with tracker_at(tmp_path).training("finetune", "key", {}) as logger:
        for step in range(3):
            logger.log_metrics({"train/loss": 1.0}, step)
    assert caplog.text.count("W&B failed") == 1
    run.finish.assert_called_once_with(0)


@pytest.mark.parametrize("fails_at", ["start", "end"])
def test_after_the_server_fails_once_the_job_stays_offline(tmp_path, monkeypatch, fails_at):
    modes = []

    def init(mode, **_):
        modes.append(mode)
        if mode == "online" and fails_at == "start":
            raise wandb.errors.CommError("timed out")
        return Mock(
            dir=tmp_path, finish=Mock(side_effect=TimeoutError if mode == "online" else None)
        )

    monkeypatch.setattr(wandb, "init", init)
    monkeypatch.setattr(wandb_runs, "choose_mode", lambda _: "online")
    tracker = tracker_at(tmp_path, "auto")
    assert tracker.advice() is None
    for _ in range(2):
        with tracker.training("finetune", "key", {}):
            pass
    assert modes == ["online"] + ["offline"] * (2 if fails_at == "start" else 1)
    assert "wandb sync" in tracker.advice()


def test_disabled_writes_nothing(tmp_path):
    tracker = tracker_at(tmp_path, "disabled")
    with tracker.training("finetune", "key", {}) as logger:
        logger.log_metrics({"train/loss": 1.0}, 0)
    tracker.failure({}, "message")
    assert not list(tmp_path.iterdir())
