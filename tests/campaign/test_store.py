import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from datamodules.errors import UserError
from lesionlab.campaign.database import FILE, FORMAT
from lesionlab.campaign.store import Answer, Campaign, Overtaken


def labels(campaign, rows):
    """The labels, which must be the same before and after the rows are enrolled."""
    before = campaign.answers(rows)
    campaign.enrol(rows)
    assert campaign.answers(rows).equals(before)
    return before["label"].dropna().to_dict()


def test_an_answer_covers_its_lesion_and_not_the_patients_other_one(campaign, rows, say):
    assert (campaign.rounds(), campaign.waiting(1)) == (1, 2)
    say("a1", "melanoma")
    assert labels(campaign, rows) == {"a1": 1, "a2": 1}
    assert campaign.answers(rows)["round"].dropna().to_dict() == {"a1": 1, "a2": 1, "c": 1}
    assert campaign.enrol(rows)[["a1", "a2", "b"]].tolist() == ["pool"] * 3
    assert campaign.answers(rows.loc[["b", "a2"]])["label"].dropna().to_dict() == {"a2": 1}


@pytest.mark.parametrize("answer", ["other", "unsure", "unusable"])
def test_other_answers_close_a_query_without_a_label(campaign, rows, say, answer):
    say("c", answer)
    assert (campaign.waiting(1), labels(campaign, rows)) == (1, {})


CHANGES = {
    "renamed": ([["x A1 LA P1 pool", "b B LB P1 pool"]], ["x"]),
    "saved again": ([["a1 NEW LA P1 pool", "b B2 LB P1 pool"]], ["a1"]),
    "saved again, then renamed": ([["a1 NEW L P1 pool"], ["x NEW M P1 pool"]], ["x"]),
    "image added": ([["a1 A1 LA P1 pool", "x X LA P1 pool", "y Y LY P1 pool"]], ["a1", "x"]),
    "lesion ids swapped": ([["a1 A1 LB P1 pool", "b B LA P1 pool", "x X LB P1 pool"]], ["a1", "x"]),
    "image ids swapped": ([["b A1 LA P1 pool", "a1 B LB P1 pool"]], ["b"]),
    "id reused": ([["x A1 x P1 pool", "a1 NEW a1 P9 pool"]], ["x"]),
    "id reused, original back later": (
        [["a1 NEW a1 P9 pool"], ["x A1 x P1 pool", "a1 NEW a1 P9 pool"]],
        ["x"],
    ),
    "id reused, original renamed and saved again": (
        [["x A1 x P1 pool"], ["x AGAIN x P1 pool", "a1 NEW a1 P9 pool"]],
        ["x"],
    ),
    "asked image removed": ([["a2 A2 L P1 pool", "b B LA P1 pool"]], ["a2"]),
    "all its images replaced": ([["x X LA P1 pool", "b B LB P1 pool"]], ["x"]),
    "removed, and its id given to another": (
        [["b B L1 P1 pool"], ["b B L1 P1 pool", "x X LA P7 pool"]],
        [],
    ),
    "found to be two lesions": ([["a1 A1 L1 P1 pool", "a2 A2 L2 P1 pool"]], ["a1"]),
    "away and back": ([["b B LB P1 pool"], ["a1 A1 LA P1 pool"]], ["a1"]),
    "copied": ([["a1 A1 LA P1 pool", "x A1 x P1 pool"]], ["a1", "x"]),
}


@pytest.mark.parametrize(("tables", "labelled"), CHANGES.values(), ids=CHANGES)
def test_an_answer_follows_its_lesion(campaign, table, say, tables, labelled):
    say("a1", "melanoma")
    for lines in tables:
        found = labels(campaign, table(*lines))
    assert found == dict.fromkeys(labelled, 1)


def test_images_of_merged_lesions_keep_their_own_answers(campaign, table, say):
    say("a1", "melanoma")
    say("c", "benign")
    merged = table("a1 A1 L P1 pool", "a2 A2 L P1 pool", "c C L P1 pool")
    assert labels(campaign, merged) == {"a1": 1, "a2": 1, "c": 0}


def test_splits_never_change_and_new_images_join_their_group(campaign, table):
    rows = table(
        "renamed A1 LA P1 test",
        "sibling S LS P1 test",
        "c SAVED LC P2 pool",
        "d D LD joined test",
        "e E LE joined pool",
        "new N LN P9 test",
    )
    expected = dict.fromkeys(["renamed", "sibling", "d"], "pool") | dict.fromkeys(
        ["c", "e", "new"], "test"
    )
    assert campaign.enrol(rows).to_dict() == expected
    assert campaign.enrol(rows.assign(split="pool")).to_dict() == expected


def test_missing_files_are_not_taken_for_one_picture(campaign, rows, say):
    say("c", "melanoma")
    without = rows.assign(digest=rows["digest"].mask(rows["id"].isin(["b", "c", "d"]), ""))
    for table in (without, without, rows):
        assert labels(campaign, table) == {"c": 1}
        assert campaign.enrol(table.assign(split="test")).equals(rows["split"])


def test_moved_files_are_found(campaign, rows, tmp_path):
    campaign.enrol(rows.assign(path=[str(tmp_path / "moved" / name) for name in rows["id"]]))
    (query,) = (query for query in campaign.queries() if query.id == "a1")
    paths = [image.path for image in campaign.images(query.query)]
    assert paths == [tmp_path / "moved" / name for name in ("a1", "a2")]


def test_another_clinics_table_is_refused(campaign, table):
    with pytest.raises(UserError, match="about other images"):
        campaign.enrol(table("x X LA P1 pool"))


def test_a_lesion_is_asked_once(campaign, rows):
    with pytest.raises(UserError, match="no lesion left"):
        campaign.ask(2, rows.loc[["a2"]])
    campaign.ask(2, rows.loc[["a2", "b", "b"]])
    assert [query.id for query in campaign.queries() if query.round == 2] == ["b"]


def test_of_racing_jobs_one_writes_the_round(tmp_path, rows):
    def job(images):
        campaign = Campaign(tmp_path / "race", create=True)
        campaign.enrol(rows)
        campaign.ask(1, rows.loc[images])

    choices = [["a1", "b"], ["c", "d"], ["e"]]
    with ThreadPoolExecutor() as pool:
        list(pool.map(job, choices))
    assert sorted(query.id for query in Campaign(tmp_path / "race").queries()) in choices


def test_a_failed_round_leaves_nothing(campaign, table):
    with pytest.raises(ValueError, match="not enrolled"):
        campaign.ask(2, table("b B LB P1 pool", "d D LD P3 pool", "x X LX P9 pool"))
    assert campaign.rounds() == 1


def test_queries_are_shuffled(tmp_path, table):
    rows = table(*(f"i{n:02} D{n} L{n} P{n} pool" for n in range(30)))
    campaign = Campaign(tmp_path / "many", create=True)
    campaign.enrol(rows)
    campaign.ask(1, rows)
    order = [query.id for query in campaign.queries()]
    assert order != sorted(order) == rows["id"].tolist()


def test_corrections_keep_their_history(campaign, rows, say):
    say("c", "melanoma", "first")
    say("c", "", "first")
    assert campaign.waiting(1) == 2
    say("c", "benign", "second")
    assert labels(campaign, rows) == {"c": 0}
    assert campaign.history()[["answer", "who", "latest"]].to_numpy().tolist() == [
        ["melanoma", "first", 0],
        ["", "first", 0],
        ["benign", "second", 1],
    ]
    with closing(sqlite3.connect(campaign.folder / FILE)) as db:
        assert db.execute("PRAGMA journal_mode").fetchone() == ("delete",)
        for statement in ("DELETE FROM answers", "UPDATE answers SET who = 'x'"):
            with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                db.execute(statement)


def test_an_answer_given_in_ignorance_of_another_is_refused(campaign, say):
    unseen = campaign.queries()
    say(unseen[1].id, "benign")
    with pytest.raises(Overtaken):
        campaign.record([Answer(query.query, "melanoma", 0, "late") for query in unseen], "page")
    assert campaign.history()["answer"].tolist() == ["benign"]


def test_missing_newer_and_damaged_campaigns_are_named(campaign, tmp_path):
    with pytest.raises(UserError, match="no campaign in"):
        Campaign(tmp_path / "typo", create=False)
    assert not (tmp_path / "typo").exists()
    with closing(sqlite3.connect(campaign.folder / FILE)) as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
    with pytest.raises(UserError, match="newer lesionlab"):
        Campaign(campaign.folder, create=True)
    (campaign.folder / FILE).write_text("not a database")
    with pytest.raises(UserError, match="backup"):
        Campaign(campaign.folder, create=True)
