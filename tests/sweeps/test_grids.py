"""The papers' grids, and sweeps in one process."""

import re
import shutil
from itertools import product

import pytest

from datamodules.errors import UserError
from lesionlab.config.compose import composed, settings_of
from lesionlab.config.defaults import register_resolvers
from lesionlab.listing import show_stages
from lesionlab.sweeps.grid import checked_grid
from tests.sweeps.commands import Bench
from tests.tracking.offline_runs import read_runs

PAPER_1 = ["scratch", "tf", "jigsaw", "rotation", "tf_jigsaw", "tf_rotation"]
TARGETS = ["HA", "HLH", "HLP", "B", "BA", "BLH", "BLP", "M", "MA", "MLH"]
SWEEP = ["+sweep=paper1_table1", "+experiment=tf,tf_jigsaw", "seed=0,1", "logger=csv"]


def jobs(*overrides):
    register_resolvers()
    return [point.settings for point in checked_grid(overrides, None)[2]]


def values(settings, *keys):
    return sorted(tuple(job[key] for key in keys) for job in settings)


def test_paper_1_repeats_the_pretext_for_each_seed():
    found = values(jobs("+sweep=paper1"), "name", "label_fraction", "seed", "pretext_seed")
    assert found == sorted((*x, x[2]) for x in product(PAPER_1, [0.01, 0.1, 1.0], range(5)))


@pytest.mark.parametrize(("table", "fraction"), [(1, 1.0), (3, 0.01), (4, 0.1)])
def test_a_table_can_be_narrowed(table, fraction):
    found = jobs(f"+sweep=paper1_table{table}", "seed=3", "+experiment=tf_jigsaw")
    assert values(found, "name", "label_fraction", "pretext_seed") == [("tf_jigsaw", fraction, 3)]


def test_tables_2_and_5_in_one_command():
    found = jobs("+sweep=paper1_table2,paper1_table5", "seed=0", "+experiment=tf")
    probes = [job["probe"] and job["probe"]["_target_"].rpartition(".")[2] for job in found]
    assert probes == ["knn", "sigmoid", "forest", "svm", None]
    assert [job["augment"] for job in found] == [False] * 4 + [True]


def test_paper_2_is_transductive_on_its_ten_targets():
    found = jobs("+sweep=paper2_figure2,paper2_figure3,paper2_figure4")
    assert {job["protocol"] for job in found} == {"transductive"}
    assert [(job["name"], job["target"]) for job in found] == [
        *product(["sl_probe", "dino_probe", "dino_retrain"], [None]),
        *product(["dino_dann", "dino_aada", "dino_random"], TARGETS),
    ]


def test_a_job_of_a_grid_is_what_its_overrides_give_alone():
    for job in jobs("+experiment=tf_jigsaw", "budget=smoke,paper", "pretext.lr=0.5,0.25", "seed=2"):
        assert job == settings_of(composed(job.overrides))


def test_jobs_that_will_have_gpus_get_the_papers_budget_on_a_login_node():
    slurm = ["+experiment=tf", "hydra/launcher=slurm"]
    assert jobs(*slurm)[0]["budget"]["name"] == "paper"
    assert jobs(*slurm, "budget=quick")[0]["budget"]["name"] == "quick"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("finished"))
    mistyped = ["+experiment=tff,tf,tf_jigsaw", "source=nowhere,studio"]
    bench.output = bench.run(*SWEEP, *mistyped, status=1)  # and with no -m
    return bench


def test_mistyped_values_fail_only_their_own_jobs(finished):
    assert len(finished.results()) == 4
    listed = finished.output.partition("8 of 12 jobs failed:")[2]
    assert listed.count("+experiment=tff") == 4
    assert listed.count("There is no experiment 'tff'. Did you mean 'tf'?") == 1
    assert "Error executing" not in finished.output


def test_a_job_that_raises_leaves_failed_wandb_runs_and_the_next_gets_its_own(tmp_path):
    bench = Bench(tmp_path)
    bench.tell("finetune.refuse")
    sweep = ["-m", "+experiment=watched", "stages=[finetune]", "seed=0,1", "logger=wandb"]
    assert "1 of 2 jobs failed:\n  seed=0\n" in bench.run(*sweep, status=1)
    runs = [(run.job_type, run.config["seed"], run.exit_code) for run in read_runs(bench.runs)]
    assert runs == [("training", 0, 1), ("result", 0, 1), ("training", 1, 0), ("result", 1, 0)]


def test_a_repeat_launches_nothing_and_imports_neither_torch_nor_wandb(finished):
    again = [*SWEEP, "logger=wandb", "hydra/launcher=joblib"]
    output = finished.run(*again, PYTHONPROFILEIMPORTTIME="1")
    assert "4 of 4 jobs have finished (4 of them earlier)" in output
    imported = set(re.findall(r"\| +(\w+)$", output, re.MULTILINE))
    assert "pandas" in imported
    assert not imported & {"torch", "wandb"}


def test_a_dry_run_lists_each_stage_once(finished):
    output = finished.run(*SWEEP, "label_fraction=0.5,1.0", "dry_run=true")
    rows = re.findall(r"(\w+)-\w{16} +(done|to do) +(\d+) +(\d+)", output)
    assert sorted((name, state, int(jobs)) for name, state, _, jobs in rows) == [
        *[("finetune", "done", 1)] * 4,
        *[("finetune", "to do", 1)] * 4,
        *[("pretext", "done", 2)] * 2,
    ]
    left = sum(int(steps) for _, state, steps, _ in rows if state == "to do")
    assert f"4 of 10 stages are left to train, with up to {left} steps" in output
    assert len(finished.results()) == 4


@pytest.mark.parametrize("flags", [[], ["-m"]])
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("sed=1", "There is no setting 'sed'. Did you mean 'seed'?"),
        ("seed=-1", "seed=-1 is not allowed. It must be a whole number from 0 to 2^64 - 1."),
    ],
)
def test_a_mistake_in_every_job_is_one_line(tmp_path, flags, mistake, message):
    output = Bench(tmp_path).run(*flags, "+experiment=tf", mistake, status=1)
    assert output == f"Error: {message}\n"


def test_stages_are_listed_with_their_sizes(finished, tmp_path, capsys):
    runs = shutil.copytree(finished.runs, tmp_path / "runs")
    (runs / "unfinished" / "dann-0").mkdir()
    (runs / "unfinished" / "dann-0" / "resume.ckpt").write_bytes(bytes(2500))
    show_stages(runs)
    output = capsys.readouterr().out
    for folder in runs.glob("stages/*"):
        size = sum(file.stat().st_size for file in folder.iterdir())
        assert re.search(rf"^ {folder.name} .* {size / 1e6:.1f} MB", output, re.MULTILINE)
    assert re.search(r"dann-0 +its checkpoint +2.5 kB", output)
    assert "cache/images" in output
    with pytest.raises(UserError, match="holds no stages"):
        show_stages(tmp_path)
