import json
import os
import shutil

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from sklearn.metrics import roc_auc_score

import lesionlab
from datamodules.errors import UserError
from lesionlab.bundle.choice import choose
from lesionlab.bundle.export import export
from tests.running import model, result, run, table


def edit(file, change):
    record = json.loads(file.read_text())
    change(record)
    file.write_text(json.dumps(record))


def lineage(folder):
    return json.loads((folder / "stage.json").read_text())["lineage"]


@pytest.fixture
def copy(job, runs, tmp_path):
    """A runs folder with the fine-tuning job alone. Gives the job's folder."""
    finished = job("finetuned")
    for name in ("stages", "scores", f"results/{finished.name}"):
        shutil.copytree(runs / name, tmp_path / "runs" / name)
    return tmp_path / "runs/results" / finished.name


def test_the_newest_job_of_one_line_of_work_is_taken(job, copy):
    later = shutil.copytree(job("knn"), copy.with_name("later"))
    record = json.loads((later / "result.json").read_text())
    (later / "result.json").write_text(json.dumps(record | {"probe": None}))
    shutil.copytree(model(job("knn")), model(later), dirs_exist_ok=True)
    for old, new in ((copy, later), (later, copy)):
        os.utime(old, (1, 1))
        os.utime(new, (2, 2))
        choice = choose(copy.parents[1])
        assert choice.stage == model(new)
        assert f"{new.name}, the newest of 2" in choice.reason


@pytest.mark.parametrize("other", [{"seed": 1}, {"target": "warm"}, {"config": {"campaign": "c"}}])
def test_several_lines_of_work_are_listed(copy, other):
    second = shutil.copytree(copy, copy.with_name("second"))
    edit(second / "result.json", lambda record: record.update(other))
    with pytest.raises(UserError, match="2 lines of work") as refusal:
        choose(copy.parents[1])
    assert all(str(folder) in str(refusal.value) for folder in (copy, second))


def test_a_stage_is_described_by_its_own_evaluations_only(job, runs):
    first = result(job("adapted"))["evaluations"][0]["model"]
    assert runs / first != model(job("adapted"))
    assert {x.model for x in choose(runs / first).job.evaluations} == {first}


def test_refusals_leave_everything_as_it_was(job, exported, runs, tmp_path, monkeypatch):
    source, out = job("finetuned"), tmp_path / "out"
    (tmp_path / "mine.txt").write_text("mine")
    monkeypatch.setattr("lesionlab.bundle.export.find_spec", lambda name: None)
    for arguments, message in [
        ((source, tmp_path, 0.9), "replaces nothing"),
        ((source, tmp_path / "mine.txt", 0.9), "replaces nothing"),
        ((source, out, 90), "such as 0.9"),
        ((next(runs.glob("stages/backbone-*")), out, 0.9), "no head"),
        ((tmp_path / "typo", out, 0.9), "no finished job"),
        ((exported("finetuned"), out, 0.9), "exported already"),
    ]:
        with pytest.raises(UserError, match=message):
            export(*arguments)
    with pytest.raises(UserError, match="onnx extra"):
        export(source, out, 0.9, onnx=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_a_failed_export_leaves_no_folder(copy, tmp_path):
    (model(copy) / "seen.safetensors").unlink()
    with pytest.raises(UserError, match=r"seen\.safetensors is damaged"):
        export(copy, tmp_path / "out", 0.9)
    assert [file.name for file in tmp_path.iterdir()] == ["runs"]


def test_a_stage_that_no_job_scored_is_marked_uncalibrated(copy, tmp_path, capsys):
    stage = model(copy)
    shutil.rmtree(copy)
    (tmp_path / "empty").mkdir()
    export(stage, tmp_path / "empty", 0.9)
    assert "NOT CALIBRATED" in capsys.readouterr().out
    assert "NOT CALIBRATED" in (tmp_path / "empty/model_card.md").read_text()


def test_the_card_has_the_results_and_the_marks(job, exported):
    card = (exported("adapted") / "model_card.md").read_text()
    rows = pd.read_csv(job("adapted") / "predictions.csv").query("domain == 'warm'")
    cut = json.loads((exported("adapted") / "decision.json").read_text())["threshold"]
    melanomas, area = rows.query("label == 1"), roc_auc_score(rows.label, rows.logit)
    assert f"| warm test | {len(rows)} | {len(melanomas)} | 0 | {area:.3f} [" in card
    assert f"| {(melanomas.logit >= cut).sum()}/{len(melanomas)} = " in card
    for words in ("Results (SYNTHETIC)", "not a medical device", "from the source, studio"):
        assert words in card
    assert "TRANSDUCTIVE" not in card
    assert "non-commercial" not in card


def test_licences_travel_but_ids_paths_and_markup_do_not(copy, tmp_path):
    name = "<b>x</b> | *y* _z_ [a](http://b) `c` &amp; \\"

    def trained(record):
        first, last = record["lineage"][0], record["lineage"][-1]
        first["settings"]["weights"] = "https://me:secret@intranet/start.pth?key=secret"
        last["settings"]["extra"] = {"files": [str(tmp_path / "table.csv")]}
        last.update(datasets=["ham10000", "own"], images={"labelled": {name: 3}})

    edit(model(copy) / "stage.json", trained)
    changes = {"experiment": name, "protocol": "transductive", "notes": ["studio_00001_0"]}
    edit(copy / "result.json", lambda record: record.update(changes))
    export(copy, tmp_path / "out", 0.9)
    everything = b"".join(file.read_bytes() for file in (tmp_path / "out").iterdir())
    for private in (str(tmp_path.parent), "secret", "intranet", "studio_0", "studio_p"):
        assert private.encode() not in everything
    card = (tmp_path / "out/model_card.md").read_text()
    for words in ("CC BY-NC 4.0", "Tschandl", "non-commercial", "start.pth", "(TRANSDUCTIVE)"):
        assert words in card
    blocks = MarkdownIt().enable("table").parse(card)
    texts = [x.content for block in blocks for x in block.children or () if x.type == "text"]
    assert sum(name in text for text in texts) == 2


def test_a_chain_starts_from_an_export_and_keeps_its_lineage(exported, tmp_path):
    start = exported("finetuned")
    # Another split puts images that the exported model learnt into the test set.
    later = run(tmp_path, "dino_probe", f"init={start}", "split_seed=1", "target=warm")
    assert table(later).query("domain == 'studio' and split == 'test'").left_out.min() > 0
    export(later, tmp_path / "again", 0.9)
    assert lineage(tmp_path / "again")[: len(lineage(start))] == lineage(start)
    assert str(start.parent) not in (tmp_path / "again/stage.json").read_text()


@pytest.mark.parametrize("name", ["seen.safetensors", "stage.json"])
def test_a_chain_needs_to_know_what_an_export_has_learnt(exported, tmp_path, name):
    folder = shutil.copytree(exported("finetuned"), tmp_path / "model")
    (folder / name).unlink()
    with pytest.raises(UserError, match=f"{name} is missing, and init= needs it"):
        run(tmp_path / "runs", "dino_probe", f"init={folder}")


def test_damaged_weights_neither_predict_nor_start_a_chain(exported, tmp_path):
    folder = shutil.copytree(exported("finetuned"), tmp_path / "model")
    weights = folder / "backbone.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"\x01\x02\x03\x04")  # it still opens
    with pytest.raises(UserError, match=r"backbone\.safetensors is damaged"):
        lesionlab.load(folder)
    with pytest.raises(UserError, match=r"backbone\.safetensors is damaged"):
        run(tmp_path / "runs", "dino_probe", f"init={folder}")


def test_a_model_scored_with_another_crop_is_exported_with_it(exported, pictures, tmp_path):
    later = run(tmp_path, "dino_probe", f"init={exported('finetuned')}", "data.crop=pad")
    scored = result(later)["evaluations"][0]
    assert scored["stage"] == "init"
    export(tmp_path / scored["model"], tmp_path / "out", 0.9)
    own = pd.read_csv(tmp_path / scored["predictions"])
    scores = lesionlab.load(tmp_path / "out").predict(own.image_id.map(pictures))
    assert scores.logit.tolist() == pytest.approx(own.logit.tolist(), abs=1e-4)


def test_few_labels_of_a_clinic_are_calibrated_out_of_fold(pictures, tmp_path):
    folder = pictures["warm_00000_0"].parent
    rows = pd.read_csv(folder / "lesions.csv").drop_duplicates("lesion")[:40]
    images = [shutil.copy(pictures[name], tmp_path) for name in rows.id]
    pd.DataFrame({"image": images, "label": rows.label}).to_csv(tmp_path / "t.csv", index=False)
    data = ["data=table", f"data.path={tmp_path}/t.csv", "data.folds=2", "data.repeats=1"]
    run(tmp_path / "runs", "adapt", data=data)
    export(tmp_path / "runs", tmp_path / "out", 0.8)
    folds = pd.read_csv(next(tmp_path.glob("runs/scores/*/calibration.csv")))
    shutil.rmtree(tmp_path / "runs")
    loaded = lesionlab.load(tmp_path / "out")
    melanomas = folds.query("label == 1").logit
    found = (melanomas >= loaded.decision.threshold).sum()
    assert (found - 1) / len(melanomas) < 0.8 <= found / len(melanomas)
    assert "clinic's own labels" in (tmp_path / "out/model_card.md").read_text()
    assert loaded.predict(images).logit.notna().all()
