"""A change reruns exactly the stages that depend on it."""

import shutil
import subprocess
import sys

import pytest
from PIL import Image, ImageOps

from callbacks.throughput import Throughput
from tests.running import ROOT, SMALL, SYNTHETIC, model, planned, run, statuses

SPLIT = ["source=north", "data.few_labels=0"]


def new(job):
    return {name for name, found in statuses(job).items() if found != {"reused"}}


@pytest.mark.parametrize(
    ("change", "rerun"),
    [
        ("checkpoint_seconds=5", set()),
        ("logger=wandb", set()),
        ("trainer.devices=2", set()),
        ("pretext.watchers.probe.times=1", set()),
        ("finetune.views.scale=[0.9,1]", set()),  # they are not used without augment
        ("label_fraction=0.5", {"finetune", "score"}),
        ("finetune.lr=0.1", {"finetune", "score"}),
        ("seed=1", {"finetune", "score"}),
        ("pretext.temperature=0.1", {"pretext", "finetune", "score"}),
        ("split_seed=1", {"pretext", "finetune", "score"}),
        ("data.crop=pad", {"pretext", "finetune", "score"}),
        ("+trainer.gradient_clip_val=1", {"pretext", "finetune", "score"}),
        ("pretext_seed=1", {"backbone", "pretext", "finetune", "score"}),
    ],
)
def test_settings(shared_runs, change, rerun):
    run(shared_runs, "tf_jigsaw")
    assert new(planned(shared_runs, "tf_jigsaw", change)) == rerun


@pytest.mark.parametrize(
    ("change", "rerun"),
    [
        ("aada.rounds=0", set()),
        ("aada.lr=0.1", {"aada", "score"}),
        ("sampler=random", {"query"}),
        ("aada.labels_per_round=5", {"query"}),
        ("dann.lr=0.1", {"dann", "query", "score"}),
        ("classifier.max_steps=1000", set()),  # the epochs end first, as before
        ("classifier.max_steps=5", {"classifier", "dann", "query", "score"}),
        ("trainer.precision=32", {"features", "classifier", "dann", "query", "score"}),
    ],
)
def test_settings_of_adaptation(shared_runs, change, rerun):
    job = ["dino_aada", "pretext=none", "aada.rounds=1"]
    run(shared_runs, *job)
    assert new(planned(shared_runs, *job, change)) == rerun


@pytest.mark.parametrize(
    ("change", "rerun"),
    [
        ("aada.penalty=1", {"aada", "score"}),
        ("classifier.sharpness=1", {"classifier", "query", "score"}),
        ("data.margin=0.2", {"features", "classifier", "query", "score"}),
    ],
)
def test_settings_of_the_ridge_head(shared_runs, change, rerun):
    run(shared_runs, "adapt", "aada.rounds=1")
    assert new(planned(shared_runs, "adapt", "aada.rounds=1", change)) == rerun


def test_a_new_target_retrains_neither_dino_nor_the_classifier(runs):
    run(runs, "dino_dann", "target=warm")
    assert new(planned(runs, "dino_dann", "target=grainy")) == {"dann", "score"}


def test_images_labels_and_moves(clinic, runs, tmp_path):
    data = [*clinic.save(), *SPLIT]
    job = planned(runs, "tf_jigsaw", data=data)
    folder = job.run()
    train, test = (job.study.part("north", part)["id"].iloc[0] for part in ("train", "test"))

    def relabelled(image):
        lesion = clinic.table.loc[clinic.table["image"] == image, "lesion_id"].item()
        label = clinic.table["label"]
        clinic.save(
            clinic.table.assign(label=label.mask(clinic.table["lesion_id"] == lesion, 1 - label))
        )
        return new(planned(runs, "tf_jigsaw", data=data))

    clinic.save(clinic.table.assign(age=50))
    assert new(planned(runs, "tf_jigsaw", data=data)) == {"score"}
    clinic.save(clinic.table[::-1])
    clinic.file(train).touch()
    assert new(planned(runs, "tf_jigsaw", data=data)) == set()
    assert relabelled(test) == {"score"}
    assert relabelled(train) == {"finetune", "score"}
    clinic.save()

    moved = shutil.copytree(clinic.folder, tmp_path / "moved")
    no_cache = shutil.ignore_patterns("cache")
    elsewhere = shutil.copytree(runs, tmp_path / "other runs", ignore=no_cache)
    there = [*data, f"data.path={moved / 'lesions.csv'}"]
    job = planned(f"'{elsewhere}'", "tf_jigsaw", data=there)
    assert new(job) == set()
    assert job.run() == elsewhere / "results" / folder.name

    for image, rerun in ((test, {"score"}), (train, {"pretext", "finetune", "score"})):
        ImageOps.mirror(Image.open(clinic.file(image))).save(clinic.file(image))
        assert new(planned(runs, "tf_jigsaw", data=data)) == rerun


def changed(before, after):
    """The names of the stages of one plan that another does not have."""
    return {stage.name for key, stage in after.stages.items() if key not in before.stages}


@pytest.mark.parametrize(
    ("crop", "rerun"), [("mask", {"pretext", "finetune", "score"}), ("center", set())]
)
def test_a_mask_counts_only_where_it_is_used(clinic, runs, crop, rerun):
    for image in clinic.table["image"]:
        Image.new("L", (64, 48), 255).save(clinic.file(f"{image}_segmentation"))
    data = [*clinic.save(), *SPLIT, f"data.crop={crop}"]
    before = planned(runs, "tf_jigsaw", data=data)
    Image.new("L", (64, 48), 0).save(before.study.part("north", "train")["mask"].iloc[0])
    assert changed(before, planned(runs, "tf_jigsaw", data=data)) == rerun


@pytest.mark.parametrize(
    ("experiment", "rerun"), [("dino_aada", {"dann", "query", "score"}), ("adapt", {"query"})]
)
def test_a_targets_images_and_hidden_labels(clinic, runs, experiment, rerun):
    data = [*clinic.save(), *SPLIT, "target=south", "data.hide_labels=true", "pretext=none"]
    before = planned(runs, experiment, data=data)
    pool, label = before.study.pool()["id"], clinic.table["label"]
    clinic.save(clinic.table.assign(label=label.mask(clinic.table["image"].isin(pool), 1 - label)))
    assert changed(before, planned(runs, experiment, data=data)) == set()
    ImageOps.mirror(Image.open(clinic.file(pool.iloc[0]))).save(clinic.file(pool.iloc[0]))
    assert changed(before, planned(runs, experiment, data=data)) == rerun


@pytest.mark.parametrize("setting", ["init={}", "backbone.weights={}/backbone.safetensors"])
def test_starting_weights_count_by_their_content(shared_runs, tmp_path, setting):
    first, other = (model(run(shared_runs, "tf", f"seed={seed}")) for seed in (0, 1))
    before = planned(shared_runs, "tf", setting.format(first))
    for source, is_new in ((first, False), (other, True)):
        shutil.copytree(source, tmp_path, dirs_exist_ok=True)
        after = planned(shared_runs, "tf", setting.format(tmp_path))
        assert changed(before, after) == (set(statuses(after)) if is_new else set())


def keys(project):
    """The stage keys that a copy of the project gives, in a process of its own."""
    script = (
        "import sys; from lesionlab.config.compose import settings_for\n"
        "from lesionlab.job import Job\n"
        "job = Job(settings_for(sys.argv[1:]))\n"
        "print({stage.name: stage.key for stage in job.stages.values()})"
    )
    overrides = ["+experiment=dino_aada", "pretext=jigsaw", *SYNTHETIC, *SMALL]
    printed = subprocess.check_output([sys.executable, "-c", script, *overrides], cwd=project)
    return eval(printed)


def test_code(tmp_path):
    for package in ("callbacks", "conf", "datamodules", "lesionlab", "lightning_modules"):
        shutil.copytree(ROOT / package, tmp_path / package)
    seen = [keys(tmp_path)]

    def edit(file, old, new):
        text = (tmp_path / file).read_text()
        assert old in text
        (tmp_path / file).write_text(text.replace(old, new, 1))

    def rerun():
        seen.append(keys(tmp_path))
        return {name for name, key in seen[-1].items() if key != seen[-2][name]}

    edit("lightning_modules/pirl.py", '"""Pulls', '# a comment\n    """Reworded. Pulls')
    edit("lesionlab/console.py", "LOG_SECONDS = ", "LOG_SECONDS = 1 + ")
    edit("lightning_modules/dann.py", "exp(-10", "exp(-9")
    assert rerun() == {"dann", "query", "score"}
    edit("lightning_modules/components/samplers.py", "\nRows = ", "\nEDITED = Rows = ")
    assert rerun() == {"query"}
    edit("lesionlab/stages/score.py", "COLUMNS = ", "EDITED = COLUMNS = ")
    assert rerun() == {"score"}
    edit("lightning_modules/components/bank.py", "-1.0", "-2.0")
    assert rerun() == set(seen[0]) - {"backbone"}
    edit("datamodules/images.py", "BICUBIC", "BILINEAR")
    assert rerun() >= set(seen[0]) - {"backbone"}


def test_a_finished_job_is_repeated_without_torch_or_wandb(runs):
    overrides = ["logger=wandb", "aada.rounds=2"]
    folder = run(runs, "dino_aada", *overrides)
    written = {file: file.stat().st_mtime_ns for file in runs.glob("[sr]*/*/*")}
    script = (
        "import sys; from lesionlab.launch import main; main()\n"
        "assert not {'torch', 'wandb', 'sklearn'} & set(sys.modules)"
    )
    given = ["+experiment=dino_aada", *SYNTHETIC, "budget=smoke", "trainer=cpu", *overrides]
    repeat = [sys.executable, "-c", script, *given, f"runs_dir={runs}"]
    assert str(folder) in subprocess.check_output(repeat, text=True, cwd=ROOT)
    assert written == {file: file.stat().st_mtime_ns for file in runs.glob("[sr]*/*/*")}


@pytest.mark.parametrize("damaged", [False, True])
def test_an_interrupted_stage_resumes_to_the_same_model(tmp_path, monkeypatch, damaged):
    overrides = ["checkpoint_seconds=0", "augment=true"]
    unbroken = run(tmp_path / "unbroken", "tf", *overrides)
    start_epoch, epochs = Throughput.on_train_epoch_start, []

    def interrupt(self, trainer, module):
        epochs.append(trainer.current_epoch)
        if len(epochs) == 3:
            raise OSError("the power is out")
        start_epoch(self, trainer, module)

    monkeypatch.setattr(Throughput, "on_train_epoch_start", interrupt)
    with pytest.raises(OSError, match="power"):
        run(tmp_path / "broken", "tf", *overrides)
    if damaged:
        (checkpoint,) = (tmp_path / "broken").rglob("*.ckpt")
        checkpoint.write_bytes(checkpoint.read_bytes()[:1000])
    job = planned(tmp_path / "broken", "tf", *overrides)
    assert statuses(job)["finetune"] == {"resumed"}
    resumed = job.run()
    assert epochs[3] == (0 if damaged else 2)
    for name in ("backbone.safetensors", "head.safetensors"):
        assert (model(resumed) / name).read_bytes() == (model(unbroken) / name).read_bytes()
    assert not list((tmp_path / "broken").rglob("*.ckpt"))
