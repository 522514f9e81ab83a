"""A user's own table, from its check to cross-validation."""

import shutil

import pandas as pd
import pytest

from datamodules.errors import UserError
from lesionlab.data_check import check_data
from tests.running import SMALL, model, planned, result, run, statuses, table

FOLDS = ["data.folds=2", "data.repeats=2"]


@pytest.fixture
def few(clinic):
    """One domain, of which 24 lesions are labelled."""
    rows = clinic.table.drop(columns="domain")
    rows.loc[~rows["lesion_id"].isin(rows["lesion_id"].unique()[:24]), "label"] = pd.NA
    return rows


@pytest.mark.parametrize("experiment", ["tf_jigsaw", "dino_retrain", "adapt", "dino_aada"])
def test_few_labels_are_cross_validated_then_all_trained_on(clinic, few, runs, experiment):
    job = planned(runs, experiment, *FOLDS, data=clinic.save(few))
    folder = job.run()
    labelled = set(few.dropna()["image"])
    scoring = job.plan.scorings[-1]
    taught = "labelled" if job.study.source else "answered"
    assert set(scoring.model.stage.rows[taught]["id"]) == labelled
    assert len(scoring.stage.others) == 4
    for fold, held in zip(scoring.stage.others, scoring.stage.rows.values(), strict=True):
        while fold:
            assert not any(set(x["group"]) & set(held["group"]) for x in fold.rows.values())
            fold = fold.parent
    assert sum(stage.name == "pretext" for stage in job.stages.values()) <= 1
    assert list(table(folder)["split"]) == ["cv"]
    assert sorted(pd.read_csv(folder / "predictions.csv")["image_id"]) == sorted(labelled)


def test_a_pretext_on_labelled_images_is_trained_for_each_fold(clinic, few, runs):
    job = planned(runs, "tf_jigsaw", *FOLDS, data=clinic.save(few.dropna()))
    assert sum(stage.name == "pretext" for stage in job.stages.values()) == 5


def test_one_melanoma_is_too_few_to_cross_validate(clinic, few, runs):
    rows = pd.concat([few.query("label == 0"), few.query("label == 1")[:1]])
    folder = run(runs, "dino_probe", data=clinic.save(rows))
    assert not result(folder)["evaluations"]
    assert any("two lesions of each class" in note for note in result(folder)["notes"])


def test_a_trained_model_can_be_the_source(clinic, few, runs):
    source = model(run(runs, "dino_probe", "data.crop=center"))
    folder = run(runs, "adapt", f"init={source}", *FOLDS, data=clinic.save(few))
    assert list(table(folder)["stage"]) == ["init", "aada"]
    assert result(folder)["synthetic"]


def test_problems_are_all_listed_in_one_pass_and_stop_training(clinic, runs, capsys):
    rows = clinic.table.drop(columns="domain").assign(split="train")
    missing, broken, original, copy = rows.drop_duplicates("patient_id")["image"][:4]
    clinic.file(missing).unlink()
    clinic.file(broken).write_bytes(clinic.file(broken).read_bytes()[:500])
    shutil.copy(clinic.file(original), clinic.file(copy))
    rows.loc[rows["image"] == copy, "split"] = "test"
    data = clinic.save(rows)
    with pytest.raises(UserError, match=r"Missing files: 1\. Broken files: 1"):
        check_data([*data, *SMALL, f"runs_dir={runs}"])
    printed = capsys.readouterr().out
    assert f"Caching {len(rows) - 2} images takes 2 MB" in printed
    assert f"  {missing} (clinic)" in printed
    assert f"{clinic.file(broken)} cannot be read" in printed
    assert f"  {original}, {copy}" in printed
    assert f"{copy} (test)" in printed
    with pytest.raises(UserError, match=f"{missing}.*allow_missing"):
        planned(runs, "tf", data=data)
    job = planned(runs, "tf", "data.allow_missing=true", data=data)
    assert job.study.coverage == {"clinic": [len(rows) - 1, len(rows)]}
    with pytest.raises(UserError, match=broken):
        job.run()
    assert statuses(job)["backbone"] == {"new"}


def test_nothing_is_written_beside_the_images(clinic, few, runs):
    data = clinic.save(few)
    before = sorted(clinic.folder.iterdir())
    run(runs, "dino_probe", *FOLDS, data=data)
    assert sorted(clinic.folder.iterdir()) == before


def test_many_labels_are_split_and_still_calibrated_out_of_fold(clinic, runs):
    data = clinic.save(clinic.table.drop(columns="domain"))
    job = planned(runs, "adapt", "data.few_labels=50", *FOLDS, data=data)
    scores = table(job.run()).set_index("split")
    pool, test = (set(job.study.part("clinic", part)["id"]) for part in ("pool", "test"))
    assert set(job.plan.models[-1].stage.rows["answered"]["id"]) == pool
    assert scores.loc["test", "n"] == len(test)
    calibration = (runs / scores.loc["cv", "predictions"]).with_name("calibration.csv")
    assert set(pd.read_csv(calibration)["image_id"]) == pool


def test_dann_on_mostly_labelled_images_is_scored_out_of_fold(clinic, runs):
    domains = ["source=north", "target=south"]
    folder = run(runs, "dino_aada", "pretext=none", *domains, *FOLDS, data=clinic.save())
    scores = table(folder).query("split == 'cv'")
    assert list(scores["stage"]) == ["classifier", "dann", "aada"]
    assert set(scores["n"]) == {(clinic.table["domain"] == "south").sum()}


@pytest.mark.parametrize("name", ["Hautärzte", "O'Neil", "clinic (2)", "a b"])
def test_a_path_is_taken_as_typed(clinic, few, runs, name):
    data = clinic.save(few)
    moved = clinic.folder.rename(clinic.folder.with_name(name))
    job = planned(runs, "tf", data=[*data, f"data.path={moved}/lesions.csv"])
    assert job.study.coverage == {"clinic": [len(few), len(few)]}


def test_the_check_fails_where_the_experiment_would(clinic, few, runs):
    data = [*clinic.save(few.query("label == 0")), *SMALL, f"runs_dir={runs}"]
    check_data(["+experiment=adapt", *data])
    with pytest.raises(UserError, match="both classes"):
        check_data(["+experiment=tf", *data])
