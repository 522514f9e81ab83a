"""What a new user does with the installed command, in an empty folder and with an empty home."""

import json
import os
import re
import shutil
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlparse

import pandas as pd
import pytest

from tests.running import ROOT

PACKAGES = ("callbacks", "conf", "datamodules", "lesionlab", "lightning_modules")
SMOKE = ["data=synthetic", "budget=smoke"]
NOISE = re.compile(r"warn|deprecat|\btip\b|wandb:|lightning|[gt]pu available|https://", re.I)


class User:
    def __init__(self, environment, home):
        self.bin, self.folder = environment / "bin", home / "work"
        self.folder.mkdir()
        kept = ("PATH", "OMP_NUM_THREADS", "WANDB_MODE", "WANDB_ERROR_REPORTING", "HF_HUB_OFFLINE")
        variables = {name: os.environ[name] for name in kept} | {"HOME": str(home)}
        self.options = {"cwd": self.folder, "env": variables, "text": True}
        where = "".join(f"import {name}; print({name}.__path__[0]);" for name in PACKAGES)
        found = subprocess.check_output([self.bin / "python", "-c", where], **self.options)
        self.packages = list(map(Path, found.splitlines()))

    def start(self, *words):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([self.bin / "lesionlab", *words], **pipes, **self.options)

    def types(self, *words):
        """What the command prints, which must be nothing but its own."""
        before = contents(*self.packages, self.folder / "clinic")
        process = self.start(*words)
        output, errors = process.communicate(timeout=600)
        assert (process.returncode, errors) == (0, "")
        assert not NOISE.search(output), output
        assert contents(*self.packages, self.folder / "clinic") == before
        return output


def contents(*folders):
    """Python's own bytecode aside, which an installer may leave to the first import."""
    files = (x for folder in folders for x in folder.rglob("*") if "__pycache__" not in x.parts)
    return {file: file.stat().st_mtime_ns if file.is_file() else None for file in files}


def plan(output):
    return dict(re.findall(r"^ *(\w+) +(new|reused)\b", output, re.M))


@pytest.fixture(scope="module")
def user(environment, tmp_path_factory):
    return User(environment, tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="module")
def first_run(user):
    return user.types("run", "+experiment=tf_jigsaw", *SMOKE)


@pytest.fixture(scope="module")
def clinic(user, first_run):
    """A folder of images with a table that has no labels yet."""
    (drawn,) = user.folder.glob("runs/cache/synthetic/warm-*/")
    folder = shutil.copytree(drawn, user.folder / "clinic")
    images = pd.read_csv(folder / "lesions.csv")["id"][:40]
    pd.DataFrame({"image": images, "label": ""}).to_csv(folder / "lesions.csv", index=False)
    return folder


def test_every_tracked_file_is_installed_and_that_copy_is_imported(user, environment, tracked):
    assert all(package.is_relative_to(environment) for package in user.packages)
    site = user.packages[0].parent
    installed = {
        x.relative_to(site): x.read_bytes() for x in contents(*user.packages) if x.is_file()
    }
    assert installed == {x: (ROOT / x).read_bytes() for x in tracked if x.parts[0] in PACKAGES}


def test_a_first_run_gives_results_and_says_how_to_sync_them(first_run):
    assert "Results of tf_jigsaw (SYNTHETIC data, budget smoke)" in first_run
    assert "wandb sync" in first_run


def test_a_sweep_reuses_the_first_run_and_is_reported(user, first_run):
    output = user.types("run", "-m", "+experiment=tf_jigsaw", "seed=0,1", *SMOKE, "logger=csv")
    assert "2 of 2 jobs have finished (1 of them earlier)" in output
    assert (plan(output)["pretext"], plan(output)["finetune"]) == ("reused", "new")
    user.types("report", "runs", "--out", "report")
    rows = pd.read_csv(user.folder / "report/results.csv")
    assert set(rows.query("experiment == 'tf_jigsaw'")["seed"]) == {0, 1}
    assert "SYNTHETIC" in (user.folder / "report/index.html").read_text(encoding="utf-8")


def test_a_users_own_module_runs_and_reruns_when_edited(user):
    mine = shutil.copytree(Path(__file__).parent / "mine", user.folder / "mine")
    words = ["run", "--config-dir", "mine", "+experiment=shrink", *SMOKE, "logger=csv"]
    assert plan(user.types(*words, "finetune.epochs=1"))["shrink"] == "new"
    assert plan(user.types(*words, "dry_run=true"))["shrink"] == "reused"
    module = mine / "shrinking.py"
    module.write_text(module.read_text().replace("square", "abs"))
    edited = plan(user.types(*words, "dry_run=true"))
    assert (edited["backbone"], edited["shrink"]) == ("reused", "new")
    with (mine / "experiment/shrink.yaml").open("a") as experiment:
        experiment.write("finetune: {epoch: 3}\n")
    assert "Did you mean 'finetune.epochs'" in user.start(*words).communicate()[1]


def test_an_exported_model_gives_the_runs_own_scores(user, first_run, clinic):
    result = Path(re.search("Saved in (.*)", first_run)[1])
    user.types("export", result, "--out", "model")
    user.types("predict", "model", "clinic", "--out", "scores.csv")
    scores = pd.read_csv(user.folder / "scores.csv")
    logits = scores.set_index(scores["path"].map(lambda path: Path(path).stem))["logit"]
    own = pd.read_csv(result / "predictions.csv").query("domain == 'warm'")
    assert logits[own["image_id"]].tolist() == pytest.approx(own["logit"].tolist(), abs=1e-4)


def test_a_campaigns_page_shows_a_lesion_and_takes_its_answer(user, clinic):
    table = ["data=table", "data.path=clinic/lesions.csv", "data.download=false"]
    campaign = ["oracle=human", "campaign=campaign", "budget=smoke", "logger=csv"]
    assert "lesionlab label campaign" in user.types("run", "+experiment=adapt", *table, *campaign)
    before = contents(*user.packages, clinic)
    server = user.start("label", "campaign")
    try:
        link = urlparse(server.stdout.readline().removeprefix("Label at ").strip())
        assert link.hostname == "127.0.0.1"

        def ask(path, body=None):
            with closing(HTTPConnection(link.netloc, timeout=600)) as page:
                kind = {"Content-Type": "application/json"}
                page.request("POST" if body else "GET", link.path + path, body, kind)
                response = page.getresponse()
                assert response.status == 200
                return response.read()

        assert b"<html" in ask("")
        query = json.loads(ask("state"))["queries"][0]["query"]
        assert ask(f"lesion/{query}/0").startswith(b"\x89PNG")
        answer = {"query": query, "answer": "melanoma", "replaces": 0, "who": "test"}
        assert json.loads(ask("answer", json.dumps(answer)))["queries"][0]["answer"] == "melanoma"
    finally:
        server.terminate()
    assert server.communicate()[1] == ""
    assert contents(*user.packages, clinic) == before
