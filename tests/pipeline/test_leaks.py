"""No test image or hidden label reaches a model, and no trained-on image reaches a score."""

import shutil

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from datamodules.manifest import manifest
from lesionlab.config.compose import settings_for
from lesionlab.planning.reading import Domains
from lesionlab.planning.study import split_study
from tests.running import SMALL, model, planned, result, run, table

PAIR = ["source=north", "target=south", "data.few_labels=0", "data.hide_labels=true"]


def weights(folder):
    return {file.name: file.read_bytes() for file in model(folder).glob("[bhd]*.safetensors")}


def trained_on(job):
    parts = [rows for x in job.stages.values() if x.steps for rows in x.rows.values()]
    return pd.concat(parts)


def test_no_stage_reads_a_group_that_is_tested(shared_runs):
    run(shared_runs, "dino_aada", "aada.rounds=2")
    job = planned(shared_runs, "dino_aada", "aada.rounds=2")
    tested = job.study.rows.query("part == 'test'")
    assert set(tested["domain"]) == {"studio", "warm", "grainy"}
    assert not set(trained_on(job)["group"]) & set(tested["group"])
    for stage in job.stages.values():
        assert not any("label" in stage.rows.get(x, ()) for x in ("unlabelled", "candidates"))


@pytest.fixture(scope="module")
def adapting():
    overrides = ["+experiment=dino_dann", "data=table", "data.path=unread.csv", *SMALL, *PAIR]
    return settings_for([*overrides, "ssl_domains=[south,east]"])


_GIVEN = st.sampled_from(["", "", "", "train", "val", "test"])
_PATIENTS = st.lists(st.tuples(st.integers(0, 9), _GIVEN), min_size=4, max_size=15)


@given(st.fixed_dictionaries(dict.fromkeys(["north", "south", "east"], _PATIENTS)))
def test_no_group_crosses_whatever_splits_the_domains_prescribe(adapting, domains):
    cells = [(name, str(x), split) for name, drawn in domains.items() for x, split in drawn]
    rows = pd.DataFrame(cells, columns=["domain", "patient", "split"])
    rows = manifest(rows.assign(id=rows.index, path="image.png", label=rows.index % 2))
    rows = rows.assign(group=rows["patient"], digest=rows["id"], mask_digest="")
    study = split_study(adapting, Domains.of(adapting), rows, [])

    def groups(*parts):
        return set(pd.concat(parts)["group"])

    trained = groups(study.part("north", "train"), study.pool(), study.for_pretext())
    validated = groups(study.validation())
    tested = groups(study.part("north", "test"), rows[rows["split"] == "test"])
    assert not trained & (validated | tested)
    assert not validated & tested
    for domain in ("south", "east"):
        assert not groups(study.part(domain, "pool")) & groups(study.part(domain, "test"))
    assert set(study.rows.loc[rows["split"] == "test", "part"]) <= {"test"}


def test_hidden_labels_and_test_images_change_no_weight(clinic, tmp_path):
    overrides = ["dann.trainable=all", "classifier.patience=3", "aada.rounds=1"]
    data = [*clinic.save(), *PAIR]
    job = planned(tmp_path / "a", "dino_aada", *overrides, data=data)
    first = job.run()
    asked = job.plan.models[-1].stage.rows["answered"]["id"]
    hidden = (clinic.table["domain"] == "south") & ~clinic.table["image"].isin(asked)
    label = clinic.table["label"]
    clinic.save(clinic.table.assign(label=label.mask(hidden, 1 - label)))
    for image in job.study.rows.query("part == 'test'")["id"]:
        ImageOps.invert(Image.open(clinic.file(image))).save(clinic.file(image))
    second = run(tmp_path / "b", "dino_aada", *overrides, data=data)
    assert weights(first) == weights(second)
    assert not table(first)["roc_auc"].equals(table(second)["roc_auc"])


def test_groups_that_cross_a_given_split_are_kept_out_of_training(clinic, runs):
    rows = clinic.table.query("domain == 'north'").drop(columns="domain")
    rows["split"] = ["train", "train", "val", "test"] * (len(rows) // 4) + ["test"] * (
        len(rows) % 4
    )
    copy = rows.query("split == 'test'")["image"].iloc[-1]
    shutil.copy(clinic.file(copy), clinic.file("copy"))
    rows.loc[len(clinic.table)] = {"image": "copy", "label": 0, "split": "train"}
    job = planned(runs, "tf_jigsaw", data=clinic.save(rows))
    seen, tested = set(trained_on(job)["id"]), rows.query("split == 'test'")
    related = rows.loc[rows["patient_id"].isin(tested["patient_id"]), "image"]
    assert len(related) > len(tested)
    assert not seen & {*related, "copy"}
    assert len(job.plan.scorings[-1].stage.rows["scored"]) == len(tested)
    assert any("left out of training" in note for note in job.study.notes)


def test_pretraining_on_another_set_leaves_out_its_copies_of_test_images(real_data, runs):
    data = ["data=skin_domains", f"data.root={real_data}", "data.download=false"]
    job = planned(runs, "tf_jigsaw", "source=isic2017", "ssl_domains=[isic2019]", data=data)
    bare = job.study.rows["id"].str.removesuffix("_downsampled")
    tested = bare[(job.study.rows["domain"] == "isic2017") & (job.study.rows["split"] == "test")]
    copies = job.study.rows[(job.study.rows["domain"] == "isic2019") & bare.isin(tested)]
    assert copies["id"].str.endswith("_downsampled").sum() == 594
    assert not set(trained_on(job)["digest"]) & set(copies["digest"])
    assert any("of isic2019's images are left out" in note for note in job.study.notes)


def test_shrunken_copies_of_test_images_are_counted_as_left_out(clinic, runs):
    rows = clinic.table[["image", "label", "domain"]].assign(split="train")
    north, south = (rows.index[rows["domain"] == name] for name in ("north", "south"))
    rows.loc[north[:10], "split"], rows.loc[north[10:20], "split"] = "test", "val"
    rows.loc[south[-1], "split"] = "test"
    for at in range(3):
        for row, name in ((north[at], f"ISIC_{at:07d}"), (south[at], f"ISIC_{at:07d}_downsampled")):
            clinic.file(rows.loc[row, "image"]).rename(clinic.file(name))
            rows.loc[row, "image"] = name
    job = planned(runs, "tf_jigsaw", "source=north", "ssl_domains=[south]", data=clinic.save(rows))
    assert set(job.study.for_pretext()["id"]) == set(rows["image"][[*north[20:], *south[3:-1]]])
    assert any(note.startswith("3 of south's images are left out") for note in job.study.notes)


@pytest.mark.parametrize("related_by", ["isic id", "bytes", "patient"])
def test_what_an_ancestor_trained_on_is_left_out_of_the_score(clinic, runs, related_by):
    north, south = (clinic.table.query("domain == @x") for x in ("north", "south"))
    north = north[["image", "label"]].assign(split="train", patient_id="")
    south = south[["image", "label"]].assign(patient_id="")
    south["split"] = ["test"] * 20 + ["train"] * (len(south) - 20)
    for at in range(5):
        old, new = north["image"].iloc[at], south["image"].iloc[at]
        if related_by == "bytes":
            shutil.copy(clinic.file(old), clinic.file(new))
        elif related_by == "patient":
            north.iloc[at, 3] = south.iloc[at, 2] = f"p{at}"
        else:
            north.iloc[at, 0], south.iloc[at, 0] = f"ISIC_{at:07d}_downsampled", f"ISIC_{at:07d}"
            clinic.file(old).rename(clinic.file(north.iloc[at, 0]))
            clinic.file(new).rename(clinic.file(south.iloc[at, 0]))
    first = run(runs, "tf_jigsaw", "data.few_labels=0", data=clinic.save(north))
    second = run(runs, "tf", "data.few_labels=0", f"init={model(first)}", data=clinic.save(south))
    scored = table(second).query("split == 'test' and stage == 'finetune'").iloc[0]
    assert (scored["n"], scored["left_out"]) == (15, 5)
    assert set(pd.read_csv(second / "predictions.csv")["image_id"]) == set(south["image"][5:20])


def test_transductive_runs_see_every_image_and_score_all_but_the_queried(shared_runs):
    job = planned(shared_runs, "dino_aada", "aada.rounds=1", "protocol=transductive")
    folder = job.run()
    pretext = next(x for x in job.stages.values() if x.name == "pretext")
    assert len(pretext.rows["unlabelled"]) == len(job.study.rows)
    target = job.study.rows.query("domain == 'warm'")
    asked = job.plan.models[-1].stage.rows["answered"]["group"]
    scored = pd.read_csv(folder / "predictions.csv").query("domain == 'warm'")
    assert set(scored["image_id"]) == set(target.loc[~target["group"].isin(asked), "id"])
    assert result(folder)["protocol"] == "transductive"


def test_patients_named_after_training_are_still_left_out(clinic, runs):
    rows = clinic.table[["image", "label", "domain"]].assign(split="train")
    rows.loc[rows["domain"] == "south", "split"] = ""
    pair = ["source=north", "target=south", "data.folds=2", "data.repeats=1"]
    assert table(run(runs, "dino_probe", *pair, data=clinic.save(rows)))["left_out"].sum() == 0
    rows["patient_id"] = rows.groupby("domain").cumcount() % 40
    scores = table(run(runs, "dino_probe", *pair, data=clinic.save(rows)))
    assert scores.query("domain == 'south'")["n"].item() == 0
