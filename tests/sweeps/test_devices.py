"""Stages on two CPU ranks, as real processes."""

import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import average_precision_score, roc_auc_score

from datamodules.errors import UserError
from lesionlab.execution import worker
from lesionlab.execution.executor import Executor
from lesionlab.execution.order import Order
from lesionlab.execution.spreading import even_share
from tests.running import planned, table
from tests.sweeps.commands import Bench, ended, wait_for

# With these lesions the source has an odd number of validation images.
SWEEP = ["-m", "+experiment=watched", "trainer=ddp", "trainer.accelerator=cpu", "data.lesions=97"]
SWEEP += ["label_fraction=0.5,1.0"]


def ranks(bench, stage):
    """For each stage of this name, what its two ranks held at its end."""
    return [
        [torch.load(first.with_suffix("").with_suffix(f".{rank}.pt")) for rank in (0, 1)]
        for first in sorted(bench.folder.glob(f"{stage}-*.0.pt"))
    ]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("unbroken"))
    bench.output = bench.run(*SWEEP)
    return bench


def test_two_jobs_on_two_ranks_give_two_results_and_pretrain_once(unbroken):
    assert len(unbroken.results()) == 2
    assert unbroken.starts() == [("pretext", 0), ("finetune", 0), ("finetune", 0)]
    assert "torch" not in unbroken.output
    for first, second in ranks(unbroken, "pretext") + ranks(unbroken, "finetune"):
        assert torch.equal(first["parameters"], second["parameters"])
        assert set(first["batches"]) == set(second["batches"]) == {32 // 2}


def test_both_ranks_hold_one_bank_whose_every_row_has_changed(unbroken):
    [(first, second)] = ranks(unbroken, "pretext")
    assert torch.equal(first["bank.rows"], second["bank.rows"])
    assert (first["bank.rows"] != first["bank before"]).any(dim=1).all()


def test_an_odd_number_of_images_on_two_ranks_counts_each_once(unbroken):
    for first, second in ranks(unbroken, "finetune"):
        seen = first["validation"] + second["validation"]
        _, labels, logits = np.array(list({x[0]: x for x in seen}.values())).T
        assert len(labels) == len(seen) - 1
        loss = np.logaddexp(0, np.where(labels, -logits, logits)).mean()
        for rank in (first, second):
            assert rank["metrics"]["val/loss"] == pytest.approx(loss, rel=1e-5)
            assert rank["metrics"]["val/roc_auc"] == pytest.approx(roc_auc_score(labels, logits))
    for folder in unbroken.results():
        predictions = pd.read_csv(folder / "predictions.csv")
        for row in table(folder).query("split == 'test'").itertuples():
            rows = predictions[predictions["domain"] == row.domain]
            assert row.n == len(rows) == rows["image_id"].nunique()
            assert row.pr_auc == pytest.approx(average_precision_score(rows.label, rows.logit))


def test_a_sweep_killed_at_several_points_gives_the_unbroken_results(unbroken, tmp_path):
    bench = Bench(tmp_path)
    # Another file system than the runs', where there is one.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as far:
        process = bench.start(*SWEEP, TMPDIR=far)
        wait_for(lambda: any(bench.runs.glob("cache/images/*/*/lock")))
        process.kill()
        ended(process, -9)
        for point in ("pretext.hang_in_save", "finetune.hang"):
            bench.tell(point)
            process = bench.start(*SWEEP, TMPDIR=far)
            bench.until_hanging(process)
            wait_for(lambda: any(bench.runs.glob("unfinished/*/resume.ckpt")))
            drafts = list(bench.runs.glob("unfinished/*/.resume.ckpt.*"))
            assert drafts or point != "pretext.hang_in_save"
            process.kill()
            ended(process, -9)
            wait_for(lambda: not bench.living())
            [checkpoint] = bench.runs.glob("unfinished/*/resume.ckpt")
            assert torch.load(checkpoint, weights_only=True)["epoch"] == 0
        bench.run(*SWEEP, TMPDIR=far)
    resumed = [(name, step > 0) for name, step in bench.starts()]
    assert resumed == [
        ("pretext", 0),
        ("pretext", 1),
        ("finetune", 0),
        ("finetune", 1),
        ("finetune", 0),
    ]
    assert bench.outputs() == unbroken.outputs()
    assert torch.equal(*(ranks(x, "pretext")[0][1]["bank.rows"] for x in (bench, unbroken)))
    assert not any(bench.runs.glob("unfinished/*"))


def test_a_rank_that_fails_or_dies_fails_only_its_job_with_a_short_message(unbroken, tmp_path):
    bench = Bench(tmp_path)
    shutil.copytree(unbroken.runs, bench.runs)
    bench.tell("finetune.refuse")
    bench.tell("finetune.die")
    output = bench.run(*SWEEP, "label_fraction=0.6,0.7,1.0", status=1)
    assert "2 of 3 jobs failed:\n  label_fraction=0.6\n    The witness refuses.\n" in output
    assert "  label_fraction=0.7\n    A worker was killed by SIGKILL" in output
    assert not bench.living()


def test_dino_dann_and_a_round_train_on_two_nodes(tmp_path):
    bench = Bench(tmp_path)
    job = ["+experiment=watched_aada", "trainer.num_nodes=2"]
    slurm = {"SLURM_JOB_ID": "7", "SLURM_STEP_NUM_TASKS": "2"}
    slurm["GLOO_SOCKET_IFNAME"] = "lo" if Path("/sys/class/net/lo").exists() else "lo0"
    nodes = [bench.start(*job, **slurm, SLURM_PROCID=node) for node in "01"]
    assert "Results of" in ended(nodes[0])
    assert ended(nodes[1]) == ""
    assert len(bench.results()) == 1
    for stage, batch in {"pretext": 8, "dann": 16, "aada": 16}.items():
        [(first, second)] = ranks(bench, stage)
        assert torch.equal(first["parameters"], second["parameters"])
        assert set(first["batches"]) == {batch // 2}
    [(first, second)] = ranks(bench, "pretext")
    assert torch.equal(first["centre"], second["centre"])
    assert first["centre"].any()
    [on_features] = bench.runs.glob("stages/classifier-*/stage.json")
    assert "devices" not in json.loads(on_features.read_text())


@pytest.mark.parametrize(
    ("counts", "nodes", "devices", "used"),
    [
        ([32], 1, 4, (1, 4)),
        ([32], 1, 3, (1, 2)),
        ([4], 1, 4, (1, 2)),
        ([3], 1, 3, (1, 1)),
        ([32], 3, 4, (2, 4)),
        ([32, 8], 2, 8, (1, 8)),
    ],
)
def test_no_more_devices_are_used_than_share_a_batch_evenly(counts, nodes, devices, used):
    assert even_share(counts, nodes, devices) == used


def test_a_worker_refuses_code_that_changed_since_the_stage_got_its_key(tmp_path):
    job = planned(tmp_path, "tf", "data.lesions=20")
    stage = next(stage for stage in job.stages.values() if stage.steps)
    work = Executor(job.store, job.options, tmp_path)._work(stage, tmp_path)
    Order(work, job.options, stage.modules, "of an earlier version").write(tmp_path)
    read = Order.read(tmp_path)
    pd.testing.assert_frame_equal(read.work.rows["labelled"], work.rows["labelled"])
    assert replace(read.work, rows={}) == replace(work, rows={})
    with pytest.raises(UserError, match="The code of finetune changed"):
        worker._train(tmp_path, rank=0, ranks=2)
