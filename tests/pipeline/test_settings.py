"""Bad settings are refused before anything is trained, with the fix."""

import subprocess
import sys

import pytest

from datamodules.errors import UserError
from lesionlab.config.compose import settings_for
from tests.running import ROOT, SMALL, SYNTHETIC, command, planned, run
from tests.tracking.offline_runs import plotted_keys, read_runs

REFUSALS = [
    ("tf_jigsw", "seed=0", "Did you mean 'tf_jigsaw'"),
    ("tf", "lable_fraction=0.1", "Did you mean 'label_fraction'"),
    ("tf", "+lable_fraction=0.1", "Did you mean 'label_fraction'"),
    ("tf", "++finetune.epoch=3", "Did you mean 'finetune.epochs'"),
    ("tf", "finetune.epoch=3", "Did you mean 'finetune.epochs'"),
    ("tf", "+budget.finetune.epoch=3", "Did you mean 'budget.finetune.epochs'"),
    ("tf", "+trainer.determinstic=true", "Did you mean 'trainer.deterministic'"),
    ("tf", "+trainer.max_epochs=3", "finetune.epochs=3"),
    ("tf", "backbone=resnet15", "Did you mean 'resnet"),
    ("tf", "label_fraction=0", "above 0 and at most 1"),
    ("tf", "label_fraction=1.5", "above 0 and at most 1"),
    ("tf", "label_fraction=0.01", "too few for both classes"),
    ("tf", "finetune.lr=fast", "must be a number"),
    ("tf", "finetune.optimizer=adam", "one of sgd, nesterov, adamw"),
    ("tf", "finetune.batch_size=1", "whole number from 2"),
    ("tf", "data.crop=square", "one of auto, mask"),
    ("tf", "source=stduio", "Did you mean 'studio'"),
    ("tf", "init=nowhere", "holds no model"),
    ("tf", "backbone.weights=nowhere.pth", "is not a file"),
    ("tf", "oracle=human", "needs campaign="),
    ("dino_dann", "dann.bottleneck=0", "no features to adapt"),
    ("scratch", "init=somewhere", "cannot take init="),
    ("tf", "name=Ärzte", "quote a value"),
    ("dino_dann", "probe=svm", "Only probe=sigmoid"),
    ("dino_dann", "source=warm", "needs a source"),
    ("sl_probe", "backbone=dinov2_s", "No supervised weights"),
]


@pytest.mark.parametrize(("experiment", "override", "message"), REFUSALS)
def test_refusals(shared_runs, experiment, override, message):
    with pytest.raises(UserError, match=message):
        planned(shared_runs, experiment, override)


def test_an_experiment_must_be_chosen():
    with pytest.raises(UserError, match=r"\+experiment=NAME.*tf_jigsaw"):
        settings_for([])
    with pytest.raises(UserError, match="with a plus"):
        settings_for(["experiment=tf"])
    with pytest.raises(UserError, match=r"data\.path must be set"):
        settings_for(["+experiment=tf", "data=table"])


def test_a_refusal_is_one_line_and_a_failure(runs):
    ended = command("run", "+experiment=tf", "lable_fraction=1", f"runs_dir={runs}")
    assert ended.returncode == 1
    assert (
        ended.stderr
        == "Error: There is no setting 'lable_fraction'. Did you mean 'label_fraction'?\n"
    )


def test_the_csv_logger_never_imports_wandb(runs):
    script = (
        "import sys; from lesionlab.launch import main; main(); assert 'wandb' not in sys.modules"
    )
    overrides = ["+experiment=tf", *SYNTHETIC, *SMALL, f"runs_dir={runs}"]
    subprocess.run([sys.executable, "-c", script, *overrides], check=True, cwd=ROOT)
    (curves,) = runs.glob("stages/finetune-*/metrics.csv")
    assert "val/roc_auc" in curves.read_text()


def test_a_real_job_logs_every_key_that_the_dashboard_plots(runs):
    run(runs, "dino_aada", "logger=wandb", "aada.rounds=1", "classifier.patience=5")
    logged = read_runs(runs)
    assert [x.job_type for x in logged] == ["training"] * 4 + ["result"]
    assert plotted_keys() <= set().union(*(x.keys() for x in logged))
    assert not any(key.startswith(("test", "score")) for x in logged[:-1] for key in x.summary)
