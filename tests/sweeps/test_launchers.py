"""Jobs side by side, through Hydra's joblib and submitit launchers."""

import os
import signal
import threading
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from omegaconf import OmegaConf

from lesionlab.config import defaults
from lesionlab.config.settings import Settings
from lesionlab.sweeps import gpus, launchers
from lesionlab.sweeps.jobs import Ticket
from tests.sweeps.commands import Bench, ended, wait_for

JOBLIB = ["+experiment=watched", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]


def test_parallel_jobs_pretrain_once_and_outlast_one_that_dies(tmp_path):
    bench = Bench(tmp_path)
    bench.tell("finetune.die")
    output = bench.run(*JOBLIB, "seed=0,1,x", status=1)
    assert [name for name, _ in bench.starts()] == ["pretext", "finetune", "finetune"]
    assert len(bench.results()) == 1
    listed = output.partition("2 of 3 jobs failed:")[2]
    assert "seed=x is not allowed" in listed
    assert "Its process was killed by SIGKILL" in listed


def test_ctrl_c_stops_the_whole_sweep(tmp_path):
    bench = Bench(tmp_path)
    bench.tell("pretext.hang")
    process = bench.start(*JOBLIB, "seed=0,1,2")
    bench.until_hanging(process)
    os.killpg(process.pid, signal.SIGINT)
    assert "Stopped." in ended(process, 130)
    wait_for(lambda: not bench.living())
    assert bench.starts() == [("pretext", 0)]


def test_submitit_waits_for_the_other_jobs_when_one_dies(tmp_path):
    bench = Bench(tmp_path)
    bench.tell("finetune.die")
    sweep = ["+experiment=watched", "hydra/launcher=submitit_local", "seed=0,1"]
    assert "1 of 2 jobs failed" in bench.run(*sweep, status=1)
    assert len(bench.results()) == 1


@pytest.fixture
def three_gpus(monkeypatch):
    monkeypatch.setattr(defaults, "cuda_devices", lambda: 3)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,7")


def settings(runs_dir, devices, accelerator="auto"):
    trainer = {"accelerator": accelerator, "devices": devices}
    return Settings({"runs_dir": str(runs_dir), "trainer": trainer}, {}, [])


@pytest.mark.usefixtures("three_gpus")
def test_a_job_waits_for_free_gpus_and_sees_only_those(tmp_path, monkeypatch):
    ticket, started = Ticket(tmp_path / "0"), []
    ticket.write("job", settings(tmp_path, devices=2))

    def start(*_, environment, log):
        started.append(environment)
        ticket.close("")
        return nullcontext(SimpleNamespace(poll=lambda: 0))

    monkeypatch.setattr(launchers, "_ticket", lambda folder: ticket)
    monkeypatch.setattr(launchers, "tethered", start)
    present, locks = gpus.visible_gpus(), tmp_path / "locks"
    job = threading.Thread(
        target=launchers._in_a_process, args=(tmp_path, present, os.getpid(), {})
    )
    with gpus.free_gpus(locks, present, 1) as first:
        with gpus.free_gpus(locks, present, 1) as second:
            assert (first, second) == (["4"], ["5"])
            job.start()
            job.join(0.2)
            assert not started
        job.join()
    assert started == [{"CUDA_VISIBLE_DEVICES": "5,7"}]


@pytest.mark.usefixtures("three_gpus")
@pytest.mark.parametrize(
    ("devices", "accelerator", "workers"),
    [(1, "auto", 3), (2, "gpu", 1), ("auto", "auto", 1), (1, "cpu", 5)],
)
def test_no_more_workers_start_than_can_be_busy(tmp_path, devices, accelerator, workers):
    launcher = OmegaConf.create({"n_jobs": 8})
    launchers._fit_to_machine(launcher, [settings(tmp_path, devices, accelerator)] * 5)
    assert launcher.n_jobs == workers


def test_a_job_does_not_inherit_an_outcome_left_in_its_folder(tmp_path):
    (tmp_path / "0.outcome").write_text("{}")
    Ticket(tmp_path / "0").write("seed=1", Settings({}, {}, []))
    assert [file.name for file in tmp_path.iterdir()] == ["0.json"]
