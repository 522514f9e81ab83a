"""The active loop, with a simulated oracle and with a person."""

import pandas as pd
import pytest

import lesionlab
from datamodules.errors import UserError
from lesionlab.bundle.export import export
from lesionlab.campaign.exchange import import_answers
from lesionlab.campaign.store import Answer
from tests.running import model, planned, result, run, statuses, table


def rounds_of(job):
    return [x.round for x in job.plan.models if x.round]


def test_a_query_is_one_lesion_and_is_never_repeated(shared_runs):
    job = planned(shared_runs, "dino_aada", "aada.rounds=3")
    job.run()
    pool = job.study.pool()
    asked = [set(pool.loc[x.labels.notna(), "lesion"]) for x in rounds_of(job)]
    assert [len(x) for x in asked] == [x.lesions for x in rounds_of(job)] == [0, 10, 20, 30]
    assert asked[1] < asked[2] < asked[3]
    labels = rounds_of(job)[-1].labels
    # Every image of an asked lesion has its own label, and the patient's other lesion has none.
    assert labels.equals(pool["label"].where(pool["lesion"].isin(asked[3])))
    assert labels.count() > 30


def test_raising_the_rounds_goes_on_until_the_pool_runs_out(runs):
    first = table(run(runs, "dino_aada", "aada.rounds=2")).query("domain == 'warm'")
    job = planned(runs, "dino_aada", "aada.rounds=30")
    assert statuses(job)["aada"] == {"reused"}
    folder = job.run()
    scores = table(folder).query("domain == 'warm'")
    assert list(scores["predictions"][: len(first)]) == list(first["predictions"])
    assert scores["target_labels"].max() == job.study.pool()["lesion"].nunique()
    assert scores["n"].nunique() == 1
    assert any("ran out" in note for note in result(folder)["notes"])


class Doctor:
    """Runs a campaign on the south clinic, and answers from the truth."""

    def __init__(self, clinic, runs, labelled, *overrides):
        self.clinic, self.runs, self.campaign = clinic, runs, runs.parent / "campaign"
        self.truth = clinic.table.set_index("image")["label"]
        rows = clinic.table.copy()
        south = rows["domain"] == "south"
        known = rows["lesion_id"].isin(rows.loc[south, "lesion_id"].unique()[:labelled])
        rows.loc[south & ~known, "label"] = pd.NA
        self.rows = rows
        self.overrides = ["oracle=human", f"campaign={self.campaign}", "target=south", *overrides]
        self.overrides += ["data.folds=2", "data.repeats=1", "aada.labels_per_round=5"]

    def run(self, *overrides):
        job = planned(
            self.runs, "adapt", *self.overrides, *overrides, data=self.clinic.save(self.rows)
        )
        return job, job.run()

    def answer(self, round, instead=None):
        sheet = self.campaign / f"round-{round}.csv"
        queries = pd.read_csv(sheet, dtype=str)
        words = self.truth[queries["image"]].map({1: "melanoma", 0: "benign"})
        queries["answer"] = instead or words.to_numpy()
        queries.to_csv(sheet, index=False)
        import_answers(self.campaign, sheet, "test")
        return list(queries["image"])


def test_a_campaign_with_no_source_and_no_labels(clinic, runs, capsys):
    doctor = Doctor(clinic, runs, 0, "source=null")
    job, folder = doctor.run()
    assert folder is None
    assert "lesionlab label" in capsys.readouterr().out
    assert doctor.run()[0].campaign.rounds() == 1  # repeating asks nothing more
    asked = doctor.answer(1)
    job, folder = doctor.run()
    parts = job.study.rows.set_index("id").loc[asked, "part"]
    assert sorted(parts) == ["pool"] * 4 + ["test"]
    answered = job.plan.models[-1].stage.rows["answered"]
    assert set(answered["part"]) == {"pool"}
    assert answered["lesion"].nunique() == 4
    tested = pd.read_csv(folder / "predictions.csv").query("split == 'test'")
    assert set(parts[parts == "test"].index) <= set(tested["image_id"])


def test_a_campaign_replays_its_queries_under_other_settings(clinic, runs):
    doctor = Doctor(clinic, runs, 16, "source=north")
    job, folder = doctor.run()
    assert [x.lesions for x in rounds_of(job)] == [16]
    assert table(folder).query("stage == 'aada' and split == 'cv'")["n"].item() >= 16
    first = doctor.answer(1)
    job, folder = doctor.run()
    scored = pd.read_csv(folder / "predictions.csv").query("split == 'cv'")
    assert set(scored["image_id"]) == set(doctor.rows.query("domain == 'south'").dropna()["image"])
    unsure = doctor.answer(2, "unsure")
    other, _ = doctor.run("split_seed=3", "seed=1", "sampler=random")
    before, after = (x.study.rows.query("domain == 'south'")["part"] for x in (job, other))
    assert before.equals(after)
    assert rounds_of(other)[1].labels.equals(rounds_of(job)[1].labels)
    assert rounds_of(other)[2].labels.equals(rounds_of(job)[1].labels)
    assert len({*first, *unsure, *doctor.answer(3)}) == 15


def test_a_correction_retrains_what_depended_on_it(clinic, runs):
    doctor = Doctor(clinic, runs, 0, "source=north", "aada.test_share=0")
    doctor.run()
    doctor.answer(1, "benign")
    job, folder = doctor.run()
    query = job.campaign.queries()[0]
    job.campaign.record([Answer(query.query, "melanoma", query.serial, "test")], "page")
    job, corrected = doctor.run()
    assert model(corrected) != model(folder)
    assert statuses(job)["classifier"] == {"reused"}
    assert job.plan.models[-1].stage.rows["answered"]["label"].sum() >= 1


@pytest.mark.parametrize("experiment", ["adapt", "dino_dann", "dino_probe"])
def test_a_target_without_labels_is_reported_as_not_scored(clinic, runs, experiment):
    clinic.table.loc[clinic.table["domain"] == "south", "label"] = pd.NA
    folder = run(
        runs, experiment, "source=north", "target=south", "data.few_labels=0", data=clinic.save()
    )
    assert set(table(folder)["domain"]) == {"north"}
    assert any("Not scored" in note and "south" in note for note in result(folder)["notes"])


def test_answers_whose_images_are_gone_are_not_dropped_silently(clinic, runs):
    doctor = Doctor(clinic, runs, 0, "source=null")
    doctor.run()
    gone = doctor.rows.set_index("image").loc[doctor.answer(1)[0], "lesion_id"]
    doctor.rows = doctor.rows[doctor.rows["lesion_id"] != gone]
    with pytest.raises(UserError, match="1 lesions that the campaign has answers for"):
        doctor.run()
    job, _ = doctor.run("data.allow_missing=true")
    assert any("answers are not used" in note for note in job.study.notes)


def test_the_table_overrules_an_answer_for_the_whole_lesion(clinic, runs):
    doctor = Doctor(clinic, runs, 0, "source=null", "aada.test_share=0")
    doctor.overrides.append("aada.labels_per_round=20")
    doctor.run()
    doctor.answer(1, "benign")
    job, folder = doctor.run()
    assert any("ONE CLASS" in note for note in result(folder)["notes"])
    export(folder, runs / "model", 0.9)
    assert any("ONE CLASS" in x for x in lesionlab.load(runs / "model").decision.warnings)
    answered = job.plan.models[-1].stage.rows["answered"]
    second = answered[answered.duplicated("lesion")].iloc[0]
    doctor.rows.loc[doctor.rows["image"] == second["id"], "label"] = 1
    job, _ = doctor.run()
    answered = job.plan.models[-1].stage.rows["answered"]
    assert answered["label"].equals((answered["lesion"] == second["lesion"]).astype(float))
    assert any("instead of the answer" in note for note in job.study.notes)
