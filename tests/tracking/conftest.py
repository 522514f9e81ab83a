import numpy as np
import pandas as pd
import pytest

from lesionlab.results.records import Evaluation, Result
from lesionlab.results.table import results_table
from lesionlab.tracking.wandb_runs import Tracker
from tests.tracking.offline_runs import read_runs

TRAINING_METRICS = dict.fromkeys(
    [
        *("train/loss", "train/domain_loss", "train/images_per_s", "probe/roc_auc"),
        *("val/loss", "val/roc_auc", "val/pr_auc", "val/accuracy"),
    ],
    0.5,
)
# stage, round, target labels, domain, split
ADAPTATION = [
    ("classifier", None, 0, "home", "test"),
    ("classifier", None, 0, "clinic", "test"),
    ("aada", 0, 0, "clinic", "test"),
    ("aada", 1, 10, "clinic", "test"),
    ("aada", 1, 10, "clinic", "pool"),
    ("aada", 1, 10, "home", "test"),
]


def _job(runs_dir, scored=ADAPTATION, labels=(0, 0, 0, 1) * 10, recipe="0123456789", **changes):
    """A result, its table, and the predictions of each evaluation."""
    evaluations, predictions = [], []
    for index, (stage, round_, asked, domain, split) in enumerate(scored):
        ids = [f"PRIVATE_{image}" for image in range(len(labels))]
        logits = np.random.default_rng(index).normal(labels).round(1)
        frame = pd.DataFrame({"image_id": ids, "group": ids, "label": labels, "logit": logits})
        predictions.append(frame.assign(domain=domain, split=split))
        predictions[-1].to_csv(runs_dir / f"{index}.csv", index=False)
        evaluations.append(
            Evaluation(stage, round_, 20, asked, domain, split, 0, recipe, "model", f"{index}.csv")
        )
    fields = {
        **{"experiment": "dino_aada", "data": "synthetic", "synthetic": True, "budget": "smoke"},
        **{"backbone": "resnet18", "protocol": "inductive", "crop": "mask", "augment": True},
        **{"source": "home", "target": "clinic", "pretext": "dino", "probe": None},
        **{"sampler": "clue", "label_fraction": 0.1, "seed": 3, "pretext_seed": 0, "split_seed": 0},
        **{"overrides": [], "config": {"aada": {"rounds": 1}}, "coverage": {}},
        "notes": ["PRIVATE_7.jpg has an empty mask"],
    }
    result = Result(**fields | changes, evaluations=evaluations)
    return result, results_table(runs_dir, result), predictions


@pytest.fixture(scope="session")
def make_job():
    return _job


@pytest.fixture(scope="session")
def logged_job(tmp_path_factory):
    """The training run and the result run of an active job, and its predictions."""
    runs_dir = tmp_path_factory.mktemp("runs")
    tracker = Tracker(runs_dir, "lesionlab", None, "offline", ["x" * 100, 2025])
    with tracker.training("aada", "aada-key", {"optimizer": {"lr": 0.1}}) as logger:
        logger.log_hyperparams({"queried": ["PRIVATE_1"]})
        print("reading PRIVATE_2.jpg")
        logger.log_metrics(TRAINING_METRICS, step=7)
    result, table, predictions = _job(runs_dir)
    tracker.result(result, table)
    return *read_runs(runs_dir), predictions


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A user who has never used W&B. Only for deciding the mode: open no run with it."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("WANDB_CONFIG_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name in ("MODE", "API_KEY", "IDENTITY_TOKEN_FILE"):
        monkeypatch.delenv(f"WANDB_{name}", raising=False)
    monkeypatch.delenv("NETRC", raising=False)
    monkeypatch.setenv("WANDB_BASE_URL", "https://wandb.invalid")
    return tmp_path
