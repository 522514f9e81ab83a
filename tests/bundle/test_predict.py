import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import lesionlab
from datamodules.errors import UserError
from lesionlab.bundle.export import export
from lesionlab.bundle.scores import save_scores
from tests.bundle.conftest import JOBS
from tests.running import ROOT, command, model


def mask_of(image):
    return image.with_name(f"{image.stem}_segmentation.png")


@pytest.mark.parametrize("name", JOBS)
def test_predict_gives_the_runs_own_logits(name, job, exported, pictures):
    own = pd.read_csv(job(name) / "predictions.csv").sample(frac=1, random_state=0)
    scores = lesionlab.load(exported(name)).predict(own.image_id.map(pictures))
    rule = json.loads((exported(name) / "decision.json").read_text())
    assert own.logit.nunique() > 2
    np.testing.assert_allclose(scores.logit, own.logit, atol=1e-4)
    expected = expit(rule["slope"] * own.logit + rule["intercept"])
    np.testing.assert_allclose(scores.probability, expected, atol=1e-3)
    assert scores.decision.tolist() == (own.logit >= rule["threshold"]).tolist()


@pytest.mark.parametrize("name", ["adapted", "ridge", "knn", "forest", "svm"])
def test_onnx_gives_the_runs_own_logits(name, job, pictures, tmp_path):
    export(job(name), tmp_path, 0.9, onnx=True)
    from onnxruntime import InferenceSession

    own, loaded = pd.read_csv(job(name) / "predictions.csv"), lesionlab.load(tmp_path)
    files = own.image_id.map(pictures)
    images = np.stack([loaded.pixels(file, mask_of(file)) for file in files])
    outputs = InferenceSession(tmp_path / "model.onnx").run(None, {"images": images})
    scores = loaded.predict(files)
    np.testing.assert_allclose(outputs[0], own.logit, atol=1e-4)
    np.testing.assert_allclose(outputs[1], scores.probability, atol=1e-3)
    assert outputs[2].tolist() == scores.decision.tolist()
    graph = (tmp_path / "model.onnx").read_bytes()
    assert not any(str(place).encode() in graph for place in (ROOT, tmp_path, "site-packages"))


def test_bad_files_get_errors_and_the_rest_their_own_scores(exported, pictures, tmp_path):
    loaded, (one, two) = lesionlab.load(exported("finetuned")), list(pictures.values())[:2]
    cut = tmp_path / "cut.png"
    cut.write_bytes(one.read_bytes()[:500])
    os.mkfifo(tmp_path / "pipe.jpg")
    bad = [cut, tmp_path / "gone.jpg", tmp_path / "pipe.jpg", mask_of(one), "x" * 300] * 15
    scores = loaded.predict([one, *bad, two])
    assert scores.path.tolist() == list(map(str, [one, *bad, two]))
    assert (scores.error != "").tolist() == [False, *[True] * len(bad), False]
    assert scores[["probability", "decision", "logit"]][1:-1].isna().all(axis=None)
    alone = [loaded.predict(file).logit.item() for file in (one, two)]
    assert scores.logit.dropna().tolist() == pytest.approx(alone, abs=1e-4)
    assert list(loaded.predict([])) == list(scores)


def test_a_mask_model_finds_its_masks_or_asks_for_them(exported, pictures, tmp_path):
    loaded, files = lesionlab.load(exported("adapted")), list(pictures.values())[:2]
    expected = pytest.approx(loaded.predict(files).logit.tolist(), abs=1e-4)
    images, masks = tmp_path / "images", tmp_path / "masks"
    for patient, file in zip("ab", files, strict=True):  # namesakes, told apart by their folders
        for folder, source, name in ((images, file, "1"), (masks, mask_of(file), "1_segmentation")):
            (folder / patient).mkdir(parents=True)
            shutil.copy(source, folder / patient / f"{name}.png")
    with pytest.raises(UserError, match="--masks DIR"):
        loaded.predict(images)
    assert loaded.predict(images, masks).logit.tolist() == expected
    assert loaded.predict(images, map(mask_of, files)).logit.tolist() == expected
    shutil.rmtree(masks / "b")
    errors = loaded.predict(images, masks).error
    assert errors[0] == ""
    assert "has no mask" in errors[1]


def test_the_command_writes_only_its_table(exported, pictures, tmp_path):
    image = next(iter(pictures.values()))
    (tmp_path / "=new").mkdir()
    for name in ("a.png", "a_segmentation.png", "b.PNG"):
        shutil.copy(image, tmp_path / "=new" / name)
    (tmp_path / "=new/c.jpg").write_text("no image")
    before = set(tmp_path.rglob("*"))
    options = {"cwd": tmp_path, "env": os.environ | {"HOME": str(tmp_path), "PYTHONPATH": ROOT}}
    words = ["predict", exported("finetuned"), "=new", os.fsdecode(b"\xe9.png"), "--out", "s.csv"]
    done = command(*words, "--fast", **options)
    assert done.returncode == 0, done.stderr
    assert all(said in done.stdout for said in ("Scored 2 of 4", "2 failed", "SYNTHETIC"))
    assert set(tmp_path.rglob("*")) - before == {tmp_path / "s.csv"}
    scores = pd.read_csv(tmp_path / "s.csv")
    assert scores.path.tolist() == ["'=new/a.png", "'=new/b.PNG", "'=new/c.jpg", "\\udce9.png"]


def test_out_replaces_nothing_but_earlier_scores(exported, pictures, tmp_path):
    folder, image = exported("finetuned"), next(iter(pictures.values()))
    sheet, out = tmp_path / "labels.csv", tmp_path / "scores.csv"
    sheet.write_text("image,label\n")
    for taken in (image, sheet, folder / "model.json", tmp_path):
        with pytest.raises(UserError, match="replaces only"):
            save_scores(folder, [image], taken, None, fast=False)
    save_scores(folder, [image], out, None, fast=False)
    with pytest.raises(UserError, match="No image could be scored"):
        save_scores(folder, [sheet], out, None, fast=False)
    assert pd.read_csv(out).path.tolist() == [str(sheet)]


def test_only_a_whole_export_of_a_known_format_loads(job, exported, tmp_path):
    with pytest.raises(UserError, match="lesionlab export"):
        lesionlab.load(model(job("finetuned")))
    folder = shutil.copytree(exported("finetuned"), tmp_path / "model")
    for version, message in (("99", "newer lesionlab"), ("1", "damaged"), ("null", "damaged")):
        (folder / "decision.json").write_text(f'{{"format": {version}}}')
        with pytest.raises(UserError, match=message):
            lesionlab.load(folder)


def test_importing_the_package_imports_no_library():
    code = "import lesionlab, sys; assert not {'torch', 'numpy', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
