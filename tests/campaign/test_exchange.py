import csv

import openpyxl
import pytest

from datamodules.errors import UserError
from lesionlab.campaign.exchange import export_answers, export_queries, import_answers
from lesionlab.campaign.store import Campaign


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def fill(path, column="answer", **cells):
    rows = [row | {column: cells.get(row["image"], row[column])} for row in read(path)]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def standing(campaign):
    return {query.id: query.answer for query in campaign.queries()}


def test_a_sheet_goes_out_and_comes_back_in_parts(campaign, rows):
    sheet = export_queries(campaign.folder)
    assert sheet == campaign.folder / "round-1.csv"
    others = {row["image"]: row["other_images"] for row in read(sheet)}
    assert others == {"a1": rows.loc["a2", "path"], "c": ""}
    assert import_answers(campaign.folder, fill(sheet, a1=" Melanoma "), "first") == 1
    assert import_answers(campaign.folder, sheet, "first") == 0
    assert campaign.waiting(1) == 1
    assert import_answers(campaign.folder, fill(fill(sheet, c="0"), "who", c="second"), None) == 1
    assert campaign.answers(rows)["label"].dropna().to_dict() == {"a1": 1, "a2": 1, "c": 0}
    assert campaign.history()["who"].tolist() == ["first", "second"]
    with pytest.raises(UserError, match="no open queries"):
        export_queries(campaign.folder)


def test_a_workbook_is_read(campaign, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Answer", "Query"])
    for query in campaign.queries():
        book.active.append([{"a1": 1, "c": "Another diagnosis"}[query.id], query.query])
    book.save(tmp_path / "answers.xlsx")
    import_answers(campaign.folder, tmp_path / "answers.xlsx", "tester")
    assert standing(campaign) == {"a1": "melanoma", "c": "other"}


def test_typed_answers_are_never_written_over(campaign):
    sheet = export_queries(campaign.folder)
    assert export_queries(campaign.folder) == sheet
    typed = fill(sheet, c="benign").read_bytes()
    assert export_queries(campaign.folder).name == "round-1-2.csv"
    for export in (export_queries, export_answers):
        with pytest.raises(UserError, match="may hold answers"):
            export(campaign.folder, sheet)
    assert sheet.read_bytes() == typed


def test_every_bad_row_is_named_and_nothing_is_imported(campaign, tmp_path):
    first, second = (query.query for query in campaign.queries())
    sheet = tmp_path / "sheet.csv"
    sheet.write_text(
        f"query,answer,replaces\n{first},benign,\n{second},0.5,\nq123,benign,\n"
        f"{first},melanoma,\n{second},benign,yes\n"
    )
    expected = r"(?s)row 3: '0.5'.*row 4: 'q123'.*row 5: row 2 .*row 6: 'replaces'"
    with pytest.raises(UserError, match=expected):
        import_answers(campaign.folder, sheet, "tester")
    assert campaign.history().empty


@pytest.mark.parametrize("later", ["benign", ""])
def test_importing_again_does_not_undo_a_correction(campaign, say, later):
    sheet = fill(export_queries(campaign.folder), c="melanoma")
    import_answers(campaign.folder, sheet, "tester")
    say("c", later)
    assert import_answers(campaign.folder, sheet, "tester") == 0
    assert standing(campaign)["c"] == later


def test_a_sheet_changes_an_answer_only_by_naming_it(campaign, say):
    sheet = fill(export_queries(campaign.folder), a1="unsure", c="melanoma")
    say("c", "benign", "second")
    with pytest.raises(UserError, match=r"row \d: second answered benign .* put 1 in"):
        import_answers(campaign.folder, sheet, "first")
    assert standing(campaign) == {"a1": "", "c": "benign"}
    assert import_answers(campaign.folder, fill(sheet, "replaces", c="1"), "first") == 2
    assert standing(campaign) == {"a1": "unsure", "c": "melanoma"}


def test_a_withdrawn_query_can_be_answered_by_sheet(campaign, say):
    say("c", "benign")
    say("c", "")
    assert import_answers(campaign.folder, fill(export_queries(campaign.folder), c="b"), "x") == 1


def test_the_history_is_exported(campaign, say, tmp_path):
    assert read(export_answers(campaign.folder, tmp_path / "none.csv")) == []
    say("a1", "benign", "first")
    say("a1", "melanoma", "=second")
    history = read(export_answers(campaign.folder, tmp_path / "history.csv"))
    assert [(row["answer"], row["who"], row["latest"], row["replaces"]) for row in history] == [
        ("benign", "first", "0", "0"),
        ("melanoma", "'=second", "1", "1"),
    ]
    assert (history[0]["image"], history[0]["other_images"]) == ("a1", "a2")


def test_names_are_not_formulas(tmp_path, table):
    rows = table("=1+1 A L P pool")
    campaign = Campaign(tmp_path / "named", create=True)
    campaign.enrol(rows)
    campaign.ask(1, rows)
    assert read(export_queries(campaign.folder))[0]["image"] == "'=1+1"
