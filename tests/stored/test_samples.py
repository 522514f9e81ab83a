"""What each release stored opens today, with the values that the release itself read back."""

import json
import re
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import lesionlab
from datamodules.errors import UserError
from lesionlab import model_files
from lesionlab.bundle.export import export
from lesionlab.campaign import database
from lesionlab.campaign.exchange import export_answers, import_answers
from lesionlab.campaign.store import Campaign
from lesionlab.config.compose import settings_for
from lesionlab.job import Job
from lesionlab.listing import show_stages
from lesionlab.planning.reading import forget
from lesionlab.report.build import build_report
from lesionlab.results import records
from tests.running import model, run, table

SAMPLES = sorted(Path(__file__).parent.glob("*.tar.xz"))
MODELS = ["adapted", "forest", "knn", "svm"]
RUNS, CAMPAIGN = Path("runs"), Path("campaign")
TABLE = ["data=table", "data.path=lesions.csv", "data.download=false", "source=north"]


def unpack(archive, folder):
    with tarfile.open(archive) as opened:
        opened.extractall(folder, filter="data")
    return folder


@pytest.fixture(params=SAMPLES, ids=lambda archive: archive.name)
def sample(request, tmp_path, monkeypatch):
    """A release's sample, as the working folder."""
    monkeypatch.chdir(unpack(request.param, tmp_path))


def expected(name):
    return pd.read_csv(f"expected/{name}.csv")


def result_of(name):
    return RUNS / "results" / expected(name)["result"][0]


def assert_includes(found, recorded, **tolerance):
    """Columns may have been added since."""
    pd.testing.assert_frame_equal(found[recorded.columns], recorded, check_dtype=False, **tolerance)


def assert_predicts_as_recorded(folder, name):
    recorded = expected(name)[["path", "logit", "probability", "decision"]]
    assert_includes(lesionlab.load(folder).predict("images"), recorded, atol=1e-3)


def test_todays_formats_have_a_sample(tmp_path):
    def formats(folder):
        with closing(sqlite3.connect(folder / CAMPAIGN / database.FILE)) as db:
            (campaign,) = db.execute("PRAGMA user_version").fetchone()
        files = (next(folder.rglob(name)) for name in (model_files.MODEL, records.RESULT))
        return (*(json.loads(file.read_text())["format"] for file in files), campaign)

    sampled = [formats(unpack(archive, tmp_path / archive.name)) for archive in SAMPLES]
    assert (model_files.FORMAT, records.FORMAT, database.FORMAT) in sampled


def test_stages_are_listed(sample, capsys):
    def stages(text):
        return sorted(re.findall(r"^ (\w+-\w{16}) +(\w+-\w{16})? .*(\d:\d\d:\d\d)", text, re.M))

    show_stages(RUNS)
    listed = stages(capsys.readouterr().out)
    assert listed == stages(Path("expected/stages.txt").read_text())
    assert [name for name, *_ in listed] == sorted(x.name for x in RUNS.glob("stages/*"))


def test_the_report_has_the_same_figures(sample):
    build_report(RUNS, Path("report"))
    for name in ("results", "comparisons"):
        assert_includes(pd.read_csv(f"report/{name}.csv"), expected(name))


@pytest.mark.parametrize("name", MODELS)
def test_an_exported_model_and_a_new_export_predict_the_same(sample, name):
    assert_predicts_as_recorded(Path("models", name), name)
    export(result_of(name), Path("again"), 0.9)
    assert_predicts_as_recorded(Path("again"), name)


@pytest.mark.parametrize("exported", [False, True])
def test_init_keeps_a_models_scores_and_knows_what_it_trained_on(sample, exported):
    old = records.read_result(result_of("adapted"))
    files = [RUNS / x.predictions for x in old.evaluations if x.domain == "north"]
    unseen = set(pd.concat(map(pd.read_csv, files))["image_id"])
    init = "models/adapted" if exported else RUNS / old.model
    other_split = ["split_seed=2", "data.few_labels=0", f"init={init}"]
    scores = table(run("new", "dino_probe", *other_split, data=TABLE))
    [row] = scores.query("stage == 'init' and domain == 'north' and split == 'test'").itertuples()
    scored = pd.read_csv(Path("new", row.predictions))
    assert row.left_out > 0 < row.n
    assert set(scored["image_id"]) <= unseen
    logits = expected("adapted").set_index("path")["logit"]["images/" + scored["image_id"] + ".png"]
    assert list(scored["logit"]) == pytest.approx(list(logits), abs=1e-3)


def test_a_campaign_keeps_its_history(sample):
    history = export_answers(CAMPAIGN, Path("history.csv"))
    assert_includes(pd.read_csv(history), expected("history"))


def test_a_campaign_goes_on_beside_its_old_results(sample):
    before = {x: x.read_bytes() for x in RUNS.rglob("*") if x.is_file()}
    campaign, sheet = Campaign(CAMPAIGN), pd.read_csv(CAMPAIGN / "round-2.csv")
    still_open = sheet[~sheet["query"].isin(expected("history")["query"])]
    assert campaign.waiting(2) == len(still_open) == 5
    still_open.assign(answer="benign").to_csv("answered.csv", index=False)
    import_answers(CAMPAIGN, Path("answered.csv"), "test")
    forget()
    command, _ = campaign.command()
    overrides = command[command.index("run") + 1 :]
    # The changelog's upgrade step: `adapt` had a DANN stage in 0.1.0.
    job = Job(settings_for([x for x in overrides if not x.startswith("dann.")]))
    folder = job.run()

    recorded = expected("campaign").set_index("id")
    recorded.loc[(recorded["round"] == 2) & recorded["label"].isna(), "label"] = 0
    target = job.study.rows.query("domain == 'south'").set_index("id")
    assert target["part"].to_dict() == recorded["part"].to_dict()
    given = pd.read_csv("lesions.csv", index_col="image")["label"]
    labels = recorded.query("part == 'pool'")["label"].fillna(given).dropna()
    taught = job.plan.models[-1].stage.rows["answered"].set_index("id")["label"]
    assert taught.to_dict() == labels.to_dict()
    third = [query for query in campaign.queries() if query.round == 3]
    assert third
    assert recorded.loc[[query.id for query in third], "round"].isna().all()
    assert all(
        image.path.is_file() for x in campaign.queries() for image in campaign.images(x.query)
    )

    assert {x: x.read_bytes() for x in before} == before
    build_report(RUNS, Path("report"))
    reported = pd.read_csv("report/results.csv")
    new = table(folder).query("split != 'val'")
    assert set(reported["predictions"]) == {
        *expected("results")["predictions"],
        *new["predictions"],
    }
    assert reported.groupby(["method", "crop", "domain", "split"])["recipe"].nunique().max() == 1


@pytest.mark.parametrize(
    ("file", "reader"),
    [
        ("{stage}/model.json", "init"),
        ("{stage}/model.json", "export"),
        ("{stage}/stage.json", "export"),
        ("{result}/result.json", "export"),
        ("models/adapted/model.json", "load"),
    ],
)
def test_a_newer_format_is_refused(sample, file, reader):
    result = result_of("adapted")
    stage = model(result)
    file = Path(file.format(stage=stage, result=result))
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
    readers = {
        "init": lambda: run("new", "dino_probe", f"init={stage}", data=TABLE),
        "export": lambda: export(result, Path("again"), 0.9),
        "load": lambda: lesionlab.load("models/adapted"),
    }
    with pytest.raises(UserError, match=f"{file.parent} was written by a newer lesionlab. Upgrade"):
        readers[reader]()
