import pytest

from lesionlab.bundle.export import export
from tests.running import run

FINETUNED = ["tf", "finetune.epochs=2", "data.crop=center"]
JOBS = {
    "finetuned": FINETUNED,
    "adapted": ["dino_aada", "pretext=none", "aada.rounds=1"],
    "ridge": ["adapt", "aada.rounds=1"],
    **{name: [*FINETUNED, f"probe={name}"] for name in ("knn", "sigmoid", "forest", "svm")},
}


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="session")
def job(runs):
    """The result folder of one of `JOBS`, which is run when it is first asked for."""
    done = {}

    def finished(name):
        if name not in done:
            done[name] = run(runs, *JOBS[name])
        return done[name]

    return finished


@pytest.fixture(scope="session")
def exported(job, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")

    def model(name):
        if not (folder / name).exists():
            export(job(name), folder / name, 0.9)
        return folder / name

    return model


@pytest.fixture(scope="session")
def pictures(job, runs):
    """Every synthetic image by its id. Its mask lies beside it."""
    job("finetuned")
    files = sorted(runs.glob("cache/synthetic/*/*.png"))
    return {file.stem: file for file in files if "segmentation" not in file.name}
