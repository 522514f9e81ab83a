"""`recommended`, and the ridge head that it shares with `adapt`."""

import pandas as pd
import pytest
import torch

from datamodules.errors import UserError
from lesionlab.model import load_backbone, load_head
from lesionlab.report.build import build_report
from tests.running import model, planned, result, run, table

VIT = ["backbone.name=test_vit", "backbone.pooling=token_and_mean", "backbone.depth=3"]


def trained(job):
    return [x.name for x in job.plan.models]


def test_the_number_of_labels_decides_whether_it_fine_tunes(runs):
    count = len(planned(runs, "recommended").plan.models[0].stage.rows["labelled"])
    enough, short = (
        planned(runs, "recommended", f"finetune.min_labels={count + x}") for x in (0, 1)
    )
    assert trained(enough) == ["classifier", "finetune"]
    assert trained(short) == ["classifier"]
    assert any("finetune is skipped" in note for note in short.plan.notes)


def test_it_augments_unless_told_not_to(runs):
    for overrides, expected in (([], True), (["augment=false"], False)):
        job = planned(runs, "recommended", "finetune.min_labels=0", *overrides)
        assert bool(job.plan.models[-1].stage.settings["views"]) == expected


def test_every_fold_trains_as_the_final_model_does(clinic, runs):
    data = clinic.save(clinic.table.drop(columns="domain"))
    job = planned(runs, "recommended", f"finetune.min_labels={len(clinic.table)}", data=data)
    assert {fold.name for fold in job.plan.scorings[-1].stage.others} == {"finetune"}


def test_it_reads_no_mask_and_no_validation_label(runs):
    job = planned(runs, "recommended", "label_fraction=0.5", "finetune.min_labels=10")
    assert job.study.preparation.crop == "lesion"
    assert {role for x in job.plan.models[-1].stage.ancestry() for role in x.rows} == {"labelled"}
    job.run()
    assert "early stopping" not in build_report(runs, runs / "report").read_text().lower()


def test_fine_tuning_goes_on_from_the_ridge_head(runs):
    folder = run(runs, "recommended", *VIT, "finetune.min_labels=0", "finetune.lr=0")
    scores = table(folder).query("domain == 'studio' and split == 'test'")
    before, after = (pd.read_csv(runs / file)["logit"] for file in scores["predictions"])
    assert before.std() > 0.1
    assert list(after) == pytest.approx(list(before), abs=1e-5)
    assert len(load_backbone(model(folder)).network.blocks) == 3


def test_a_stored_model_brings_its_crop_and_what_it_learnt(runs):
    start = model(run(runs, "dino_dann", "pretext=none", "data.crop=pad"))
    folder = run(runs, "recommended", f"init={start}", "source=warm", "classifier.penalty=1e9")
    assert result(folder)["crop"] == "pad"
    old, new = load_head(start), load_head(model(folder))
    features = old.mean + old.scale * torch.randn(5, old.width)
    torch.testing.assert_close(new(features), old(features), atol=1e-4, rtol=0)


def test_a_stored_model_brings_its_margin_unless_another_is_given(runs):
    start = f"init={model(run(runs, 'recommended', 'data.margin=0.5', 'score=[val]'))}"
    for overrides, margin in (([start], 0.5), ([start, "data.margin=0.2"], 0.2), ([], 0.1)):
        assert planned(runs, "recommended", *overrides).study.preparation.margin == margin


def test_no_fold_trains_on_one_class(clinic, runs):
    data = clinic.save(clinic.table.drop(columns="domain"))
    job = planned(runs, "recommended", f"label_fraction={2 / len(clinic.table)}", data=data)
    assert not [x for x in job.plan.scorings if x.split == "cv"]
    assert any("a fold would train on one class" in note for note in job.plan.notes)


def test_a_table_of_test_images_alone_is_refused(clinic, runs):
    data = clinic.save(clinic.table.drop(columns="domain").assign(split="test"))
    with pytest.raises(UserError, match="No labelled image is left for training"):
        planned(runs, "recommended", data=data)


@pytest.mark.parametrize("job", [["tf_jigsaw", "probe=forest"], ["adapt", "aada.rounds=1"]])
def test_the_largest_seeds_run(runs, job):
    seeds = [f"{name}={2**64 - 1}" for name in ("seed", "pretext_seed", "split_seed")]
    assert result(run(runs, *job, *seeds))["seed"] == 2**64 - 1


def test_a_round_reads_the_source_and_the_answers_and_learns_them(shared_runs):
    job = planned(shared_runs, "adapt", "aada.rounds=2", "score=[test]")
    scores = table(job.run()).query("stage == 'aada' and domain == 'warm'")
    assert set(job.plan.models[-1].stage.rows) == {"labelled", "answered"}
    assert scores["roc_auc"].iloc[-1] > scores["roc_auc"].iloc[0] + 0.1


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["augment=true"], "cannot take augment=true"),
        (["probe=svm"], "Only probe=sigmoid and probe=ridge"),
        (["aada.penalty=0"], "penalty=0 is not allowed"),
        (["classifier.sharpness=0"], "sharpness=0 is not allowed"),
        (["classifier.centres=0"], "centres=0 is not allowed"),
        ([f"seed={2**64}"], "It must be a whole number from 0 to"),
        (["backbone.depth=0"], "backbone.depth=0 is not allowed"),
    ],
)
def test_settings_that_adapt_cannot_take_are_refused(runs, overrides, message):
    with pytest.raises(UserError, match=message):
        planned(runs, "adapt", *overrides)
