"""Damaged files, a disk that fails and Ctrl-C each end in a message with the fix, and lose nothing.

Mistyped and impossible settings are in `test_settings.py`.
"""

import errno
import os
import resource
import shutil
import signal
import subprocess
import sys

import pytest

from callbacks.throughput import Throughput
from datamodules.atomic import replacing
from datamodules.errors import UserError
from lesionlab.failures import message, reported
from tests.running import SMALL, SYNTHETIC, command, model, planned, result, run, statuses, table

STOPPED = "Error: Stopped. Finished work is kept: repeat the command to go on.\n"
SHORT = ["finetune.epochs=3", "checkpoint_seconds=0"]


def cut(file):
    """Without its last line, a table is still a table."""
    file.write_bytes(file.read_bytes().rstrip(b"\n").rpartition(b"\n")[0])


def overwrite(file):
    """Of the same length, with its middle lost."""
    raw, third = file.read_bytes(), file.stat().st_size // 3
    file.write_bytes(raw[:third] + b"\xff" * third + raw[2 * third :])


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return run(tmp_path_factory.mktemp("whole"), "tf", *SHORT)


@pytest.fixture
def finished(whole, runs):
    """The result's folder, in a copy of `whole` at `runs`."""
    shutil.copytree(whole.parents[1], runs)
    return runs / "results" / whole.name


def forget(runs, *patterns):
    for folder in (x for pattern in patterns for x in runs.glob(pattern)):
        shutil.rmtree(folder)


def assert_same_end(folder, whole):
    assert table(folder).equals(table(whole))
    weights = [(model(x) / "backbone.safetensors").read_bytes() for x in (folder, whole)]
    assert weights[0] == weights[1]


@pytest.mark.parametrize("damage", [cut, overwrite, os.unlink])
@pytest.mark.parametrize(
    ("pattern", "unfinished"),
    [
        ("results/*/result.json", []),
        ("results/*/results.csv", []),
        ("scores/*/predictions.csv", ["results/*"]),
        ("stages/finetune-*/head.safetensors", ["results/*", "scores/*"]),
        ("stages/finetune-*/stage.json", ["results/*", "scores/*"]),
        ("cache/synthetic/*/lesions.csv", []),
    ],
)
def test_a_damaged_file_is_named_and_deleting_its_folder_mends_it(
    whole, finished, runs, pattern, unfinished, damage
):
    forget(runs, *unfinished)
    file = min(runs.glob(pattern))
    damage(file)
    with pytest.raises(UserError, match=r"is damaged.*[Dd]elete") as refusal:
        run(runs, "tf", *SHORT)
    assert str(file.parent) in str(refusal.value)
    shutil.rmtree(file.parent)
    assert_same_end(run(runs, "tf", *SHORT), whole)


@pytest.mark.parametrize("cache", ["images", "features"])
def test_a_cache_with_other_bytes_is_never_learnt_or_scored(whole, finished, runs, cache):
    forget(runs, "results/*", "scores/*", "stages/finetune-*")
    overwrite(max(runs.glob(f"cache/{cache}/**/*.rows"), key=os.path.getsize))
    with pytest.raises(UserError, match=r"is damaged\. Repeat the command"):
        run(runs, "tf", *SHORT)
    assert_same_end(run(runs, "tf", *SHORT), whole)


@pytest.mark.parametrize("damaged", ["resume.ckpt", "metrics.jsonl"])
def test_ctrl_c_in_training_and_then_damage_lead_to_the_same_model(
    whole, finished, runs, monkeypatch, capsys, damaged
):
    def interrupt(self, trainer, module):
        if trainer.current_epoch == 2:
            raise KeyboardInterrupt

    forget(runs, "results/*", "scores/*", "stages/finetune-*")
    handler = signal.getsignal(signal.SIGINT)  # Lightning leaves Ctrl-C ignored
    monkeypatch.setattr(Throughput, "on_train_epoch_end", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run(runs, "tf", *SHORT)
    monkeypatch.undo()
    signal.signal(signal.SIGINT, handler)
    overwrite(*runs.glob(f"unfinished/*/{damaged}"))
    assert_same_end(run(runs, "tf", *SHORT), whole)
    assert ("starts over" in capsys.readouterr().out) == (damaged == "resume.ckpt")


@pytest.mark.parametrize("room", [0.5, 1.5], ids=["for no weights", "for no checkpoint"])
def test_a_full_disk_is_named_and_the_same_command_goes_on(whole, finished, runs, room):
    forget(runs, "results/*", "scores/*", "stages/*")
    job = planned(runs, "tf", *SHORT)
    weights, usual = (
        model(whole) / "backbone.safetensors",
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(room * weights.stat().st_size), usual[1]))
    try:
        with pytest.raises((OSError, RuntimeError)) as failure:
            job.run()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert "Make room on the disk" in message(failure.value)
    assert statuses(job)["backbone"] == {"reused" if room > 1 else "new"}
    assert_same_end(run(runs, "tf", *SHORT), whole)


def test_a_failed_write_is_told_once_with_its_destination(tmp_path, capsys):
    with pytest.raises(SystemExit), reported(), reported(), replacing(tmp_path / "scores.csv"):
        raise OSError(errno.ENOSPC, "No room")
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"Error: No room: {tmp_path / 'scores.csv'}. Make room")


def test_a_read_only_runs_folder_is_one_line(runs, tmp_path):
    # Root ignores permissions until it gives up that right.
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    runs.mkdir(mode=0o555)
    words = ["-m", "lesionlab", "run", "+experiment=tf", *SYNTHETIC, "budget=smoke", "logger=wandb"]
    words += [f"runs_dir={runs}", f"cache_dir={tmp_path / 'cache'}"]
    ended = subprocess.run([*unprivileged, sys.executable, *words], capture_output=True, text=True)
    (line,) = ended.stderr.splitlines()
    assert ended.returncode == 1
    assert line.startswith(f"Error: Permission denied: {runs}")
    assert "runs_dir=" in line


INTERRUPTED = {
    "while imported": """
try:
    signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt:
    raise ImportError("as a compiled library does") from None
def read(**settings): ...
""",
    "in a finaliser": """
import time, weakref
def read(**settings):
    weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
    time.sleep(60)
""",
    "while reading": "def read(**settings): signal.raise_signal(signal.SIGINT)",
}


@pytest.mark.parametrize(
    ("words", "when"),
    [("run -m", "while imported"), ("run", "in a finaliser"), ("data check", "while reading")],
)
def test_ctrl_c_before_training_is_one_line(tmp_path, words, when):
    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    (tmp_path / "reader.py").write_text(f"import signal\n{INTERRUPTED[when]}")
    given = ["+experiment=tf", *SYNTHETIC, *SMALL, "data._target_=reader.read"]
    ended = command(*words.split(), *given, cwd=tmp_path, preexec_fn=as_in_a_terminal)
    assert (ended.returncode, ended.stderr) == (130, STOPPED)


@pytest.mark.parametrize(
    ("override", "fix"),
    [
        ("data.lesions=4", "needs both classes"),
        ("data.lesions=0", "data.lesions from 1"),
        ("data.pixels=100000", "data.pixels from 1 to"),
    ],
)
def test_data_that_cannot_be_learnt_or_drawn_is_refused_in_the_plan(shared_runs, override, fix):
    with pytest.raises(UserError, match=fix):
        planned(shared_runs, "tf", override)


@pytest.mark.parametrize("experiment", ["tf_jigsaw", "dino_aada"])
def test_data_smaller_than_a_batch_trains_and_says_what_it_cannot_score(shared_runs, experiment):
    folder = run(shared_runs, experiment, "data.lesions=9")
    assert "Not scored, for want of test labels: studio." in result(folder)["notes"]
    assert table(folder).query("split == 'val'")["roc_auc"].isna().all()
