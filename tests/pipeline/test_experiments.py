"""Every shipped experiment runs, and its figures are those of its prediction files."""

import json

import pandas as pd
import pytest
from safetensors.torch import load_file
from sklearn.metrics import average_precision_score, roc_auc_score

from tests.running import model, planned, result, run, table

ROUNDS = ["aada.rounds=2"]
ADAPTED = ["backbone", "pretext", "features", "classifier", "dann", "aada", "aada"]
CHAINS = [
    ("scratch", [], ["backbone", "finetune"]),
    ("tf", ["augment=true"], ["backbone", "finetune"]),
    ("tf", ["finetune.trainable=none"], ["backbone", "features", "finetune"]),
    ("tf", ["finetune.trainable=none", "augment=true"], ["backbone", "finetune"]),
    ("tf", ["finetune.trainable=1"], ["backbone", "finetune"]),
    ("tf", ["pretext=dino", "backbone.name=test_vit"], ["backbone", "pretext", "finetune"]),
    *[
        (name, [], ["backbone", "pretext", "finetune"])
        for name in ("jigsaw", "rotation", "tf_jigsaw", "tf_rotation")
    ],
    *[
        ("tf_jigsaw", [f"probe={name}"], ["backbone", "pretext", "features", "probe"])
        for name in ("knn", "sigmoid", "forest", "svm")
    ],
    ("sl_probe", [], ["backbone", "features", "classifier"]),
    ("dino_probe", [], ["backbone", "features", "classifier"]),
    ("dino_retrain", [], ADAPTED[:4]),
    ("dino_dann", [], ADAPTED[:5]),
    *[("dino_dann", [f"dann.alignment={x}"], ADAPTED[:5]) for x in ("coral", "mcc", "bsp")],
    ("dino_aada", ROUNDS, ADAPTED),
    ("dino_aada", [*ROUNDS, "pretext=jigsaw"], ADAPTED),
    ("dino_aada", [*ROUNDS, "dann.trainable=all"], ADAPTED),
    *[("dino_aada", [*ROUNDS, f"sampler={x}"], ADAPTED) for x in ("entropy", "clue", "badge")],
    ("dino_random", ROUNDS, ADAPTED),
    ("adapt", ROUNDS, ["backbone", "features", "classifier", "aada"]),
    (
        "adapt",
        [*ROUNDS, "probe=sigmoid", "sampler=badge"],
        ["backbone", "features", "probe", "aada"],
    ),
    ("dino_dann", ["probe=ridge"], ["backbone", "pretext", "features", "probe", "dann"]),
    ("recommended", [], ["backbone", "features", "classifier"]),
    ("recommended", ["finetune.min_labels=0"], ["backbone", "features", "classifier", "finetune"]),
]


@pytest.mark.parametrize(("experiment", "overrides", "chain"), CHAINS, ids=str)
def test_experiment_runs_its_chain(shared_runs, experiment, overrides, chain):
    folder = run(shared_runs, experiment, *overrides)
    lineage = json.loads((model(folder) / "stage.json").read_text())["lineage"]
    assert [stage["name"] for stage in lineage] == chain
    assert result(folder)["synthetic"]
    assert "test" in set(table(folder)["split"])
    for row in table(folder).itertuples():
        found = pd.read_csv(shared_runs / row.predictions)
        assert (row.n, row.positives) == (len(found), found["label"].sum())
        assert row.roc_auc == pytest.approx(roc_auc_score(found["label"], found["logit"]))
        assert row.pr_auc == pytest.approx(average_precision_score(found["label"], found["logit"]))
    for file in model(folder).iterdir():  # nothing stored needs unpickling
        assert file.suffix in (".json", ".csv") or load_file(file)


def test_synthetic_lesions_are_learnable_but_not_trivial(shared_runs):
    scores = table(run(shared_runs, "tf", data=["data=synthetic"])).query("split == 'test'")
    assert 0.7 < scores.set_index("domain").loc["studio", "roc_auc"] < 0.99


def test_without_a_target_every_domain_is_scored(shared_runs):
    scores = table(run(shared_runs, "dino_probe")).query("split == 'test'")
    assert set(scores["domain"]) == {"studio", "warm", "grainy"}


def test_scoring_can_stay_off_the_test_set(shared_runs):
    folder = run(shared_runs, "dino_dann", "score=[val,pool]")
    assert set(table(folder)["split"]) == {"val", "pool"}
    assert not (folder / "predictions.csv").exists()


def test_twenty_labels_train_in_batches_of_four(runs):
    job = planned(runs, "tf", "label_fraction=0.094", data=["data=synthetic"])
    stage = job.plan.models[-1].stage
    assert (len(stage.rows["labelled"]), stage.settings["batch_size"]) == (20, 4)


def test_paper_budget_has_the_published_settings(runs):
    job = planned(runs, "tf_jigsaw", "budget=paper")
    backbone, pretext, finetune = (x.settings for x in list(job.stages.values())[:3])
    assert (backbone["name"], backbone["size"]) == ("resnet50.tv_in1k", 224)
    assert job.study.preparation.size == 400
    published = {"optimizer": "sgd", "lr": 0.001, "momentum": 0.9, "batch_size": 32}
    assert published.items() <= finetune.items()
    published |= {"epochs": 1000, "negatives": 1000, "temperature": 0.07, "weight_decay": 0}
    assert published.items() <= pretext.items()
    dino = list(planned(runs, "dino_aada", "budget=paper").stages.values())[1].settings
    published = {"head_epochs": 30, "epochs": 55, "head_lr": 1e-3, "lr": 5e-4, "batch_size": 128}
    assert published.items() <= dino.items()
