"""Writes a tiny sample of all that lesionlab stores: `python tests/stored/write_sample.py OUT`.

The archive holds generated images and their table, `runs/`, `campaign/` and `models/`. What this
version reads back from those is in `expected/`.
"""

import io
import shutil
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import chdir, closing, redirect_stdout
from pathlib import Path

import torch
from safetensors.torch import save_file

import lesionlab
from datamodules.sources import synthetic
from lesionlab.bundle.export import export
from lesionlab.campaign.exchange import export_answers
from lesionlab.campaign.store import ANSWERS, Answer
from lesionlab.config.compose import settings_for
from lesionlab.job import Job
from lesionlab.listing import show_stages
from lesionlab.report.build import build_report
from lightning_modules.components.backbones import Backbone

PLACE = "/clinic"  # stands for the folder that the sample was written in
LOOK = {"prevalence": 0.5, "noise": 0}
DOMAINS = {"north": LOOK | {"tint": [0, 0, 0]}, "south": LOOK | {"tint": [0.05, 0, -0.05]}}
COMMON = """data=table data.path=lesions.csv data.download=false source=north budget=smoke
    logger=csv trainer=cpu trainer.precision=32 backbone.weights=weights.safetensors"""
PROBE = "+experiment=dino_probe data.few_labels=0 data.crop=center"
PROBES = {"knn": "probe=knn", "svm": "probe=svm", "forest": "probe=forest probe.trees=3"}
ADAPT = """+experiment=adapt target=south oracle=human campaign=campaign data.folds=2 data.repeats=1
    aada.labels_per_round=6 classifier.centres=8 aada.centres=8"""


def write_clinic():
    rows = synthetic.read(
        required=list(DOMAINS), optional=[], root="drawn", lesions=60, pixels=12, domains=DOMAINS
    ).rows
    Path("images").mkdir()
    for file in [*rows["path"], *rows["mask"]]:
        shutil.copy(file, "images")
    shutil.rmtree("drawn")
    rows["label"] = rows["label"].astype("Int64").mask(rows["lesion"] >= "south_00008")
    names = {"id": "image", "lesion": "lesion_id", "patient": "patient_id"}
    columns = [*names, "label", "domain", "age", "sex", "site"]
    rows[columns].rename(columns=names).to_csv("lesions.csv", index=False)


def write_weights():
    """Each tensor repeats a few numbers, so that it takes next to no room in the archive."""
    torch.manual_seed(0)
    weights = Backbone("test_resnet", 48).network.state_dict()
    for name, x in weights.items():
        if x.ndim == 4:
            pattern = torch.randn(101) / x[0].numel() ** 0.5
            weights[name] = pattern[torch.arange(x.numel()) % 101].view(x.shape)
        elif name.endswith("weight"):
            x.fill_(1)  # timm starts each residual branch at zero, which would hide it
    save_file(weights, "weights.safetensors")


def run(overrides):
    job = Job(settings_for(f"{overrides} {COMMON}".split()))
    return job, job.run()


def run_campaign():
    """Round 1 has every kind of answer, a correction and a withdrawal. Round 2 is partly open."""
    campaign = run(ADAPT)[0].campaign

    def answer(at, word):
        query = campaign.queries()[at]
        campaign.record([Answer(query.query, word, query.serial, "test")], "page")

    for at, word in [*enumerate(ANSWERS), (5, "benign"), (5, "melanoma"), (1, ""), (1, "benign")]:
        answer(at, word)
    job, folder = run(ADAPT)
    answer(6, "melanoma")
    target = job.study.rows.query("domain == 'south'")
    told = target[["id", "part"]].join(campaign.answers(target))
    told.to_csv("expected/campaign.csv", index=False)
    export_answers(campaign.folder, Path("expected/history.csv"))
    return folder


def record(results):
    for name, folder in results.items():
        model = Path("models", name)
        export(folder, model, 0.9)
        scores = lesionlab.load(model).predict("images").assign(result=folder.name)
        scores.to_csv(f"expected/{name}.csv", index=False)
    build_report(Path("runs"), Path("report"))
    for name in ("results.csv", "comparisons.csv"):
        shutil.copy(Path("report", name), "expected")
    with redirect_stdout(io.StringIO()) as printed:
        show_stages(Path("runs"))
    Path("expected/stages.txt").write_text(printed.getvalue())


def forget_this_machine():
    here = str(Path.cwd())
    with closing(sqlite3.connect("campaign/campaign.sqlite", isolation_level=None)) as db:
        db.execute("UPDATE images SET path = replace(path, ?, ?)", (here, PLACE))
        db.execute("UPDATE command SET argv = json_set(argv, '$[0]', 'python'), cwd = ?", (PLACE,))
        db.execute("VACUUM")
    for sheet in Path("campaign").glob("*.csv"):
        sheet.write_bytes(sheet.read_bytes().replace(here.encode(), PLACE.encode()))
    for folder in ("report", "runs/cache", "runs/locks"):
        shutil.rmtree(folder)


def ownerless(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def write_sample(out):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("expected").mkdir()
        write_clinic()
        write_weights()
        results = {name: run(f"{PROBE} {probe}")[1] for name, probe in PROBES.items()}
        record(results | {"adapted": run_campaign()})
        forget_this_machine()
        with tarfile.open(out, "x:xz") as archive:
            archive.add(".", filter=ownerless)


if __name__ == "__main__":
    print("Written by", Path(lesionlab.__file__).parent)
    write_sample(Path(sys.argv[1]).absolute())
