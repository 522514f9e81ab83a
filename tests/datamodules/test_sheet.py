import zipfile

import openpyxl
import pytest

from datamodules.errors import UserError
from datamodules.sources import sheet
from datamodules.sources.sheet import read_sheet

CELLS = {"image": ["007", "NA"], "lesion_id": ["a b", ""]}


def from_text(tmp_path, text):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return read_sheet(path, ["image"])


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    return book


def from_book(tmp_path, book):
    book.save(tmp_path / "table.xlsx")
    return read_sheet(tmp_path / "table.xlsx", ["image"])


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("image,lesion_id\n007,a b\nNA,\n", [2, 3]),
        ("\ufeffimage;lesion_id\r\n007;a b\r\nNA;", [2, 3]),
        ("image\tlesion_id\r007\ta b\rNA\t\r", [2, 3]),
        ("sep=|\nimage|lesion_id\n007|a b\nNA|\n", [3, 4]),
        ('Lesions, May; all\n\n IMAGE , Lesion-ID\n 007 , "a b"\n,\n\nNA,\n', [4, 7]),
        (",image,,Lesion ID,\n0,007,,a b,\n1,NA,,,\n,,,,\n", [2, 3]),
    ],
)
def test_text_as_people_save_it_gives_the_same_cells(tmp_path, text, rows):
    table = from_text(tmp_path, text)
    assert table.to_dict("list") == CELLS
    assert list(table.index) == rows


def test_commas_in_cells_do_not_choose_the_separator(tmp_path):
    assert from_text(tmp_path, "image;x\na,b,c;1,0\n").to_numpy().tolist() == [["a,b,c", "1,0"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a.jpg,1\n", "needs a header.*starts with 'a.jpg,1'"),
        ("image,Label,label \n", "more than one column named label"),
        ("image,label\na,1\nb,1,0\n", "row 3 has 3 cells, but the header has 2"),
        ("image,age,label\na,1\n", "row 2 has 2 cells, but the header has 3"),
        ('image,label\na,"1\nb,0\n', "row 2.*quotes"),
        ("image\né\n".encode("cp1252"), "CSV UTF-8"),
        ("image\na\n".encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_unclear_text_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        from_text(tmp_path, text)


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    rows = [["Lesions"], [], ["Image", "Patient"], [7.0, "A"], [8], ["009", 0.5]]
    book = workbook(notes=[["Read me"]], data=rows, old=[["image"], ["x"]])
    book["old"].sheet_state = "hidden"
    book["data"]["A5"].number_format = "000"
    book["data"].merge_cells("B4:B5")
    table = from_book(tmp_path, book)
    assert table.to_dict("list") == {"image": ["7", "008", "009"], "patient": ["A", "A", "0.5"]}
    assert list(table.index) == [4, 5, 6]


def test_two_candidate_sheets_are_named(tmp_path):
    with pytest.raises(UserError, match=r"several sheets.*May, June"):
        from_book(tmp_path, workbook(May=[["image"]], June=[["image"]]))


def test_a_formula_that_was_never_calculated_is_not_a_blank(tmp_path):
    with pytest.raises(UserError, match="cell B2 holds a formula"):
        from_book(tmp_path, workbook(data=[["image", "label"], ["a", "=1+0"]]))


def test_a_file_that_is_no_workbook_is_refused(tmp_path):
    path = tmp_path / "table.xlsx"
    path.write_text("image\na\n")
    with pytest.raises(UserError, match="not an xlsx workbook"):
        read_sheet(path, ["image"])


def test_limits_are_enforced_also_on_what_a_workbook_unpacks_to(tmp_path, monkeypatch):
    monkeypatch.setattr(sheet, "MAX_MEGABYTES", 1)
    monkeypatch.setattr(sheet, "MAX_ROWS", 3)
    with pytest.raises(UserError, match="more than 3 rows"):
        from_text(tmp_path, "image\na\nb\nc\n")
    with pytest.raises(UserError, match="more than 500 columns"):
        from_text(tmp_path, "image," + ",".join(map(str, range(500))))
    with pytest.raises(UserError, match="more than 500 columns"):
        from_book(tmp_path, workbook(data=[["image", *range(500)]]))
    with pytest.raises(UserError, match="more than 1 MB"):
        from_text(tmp_path, "x" * 1_000_001)
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as parts:
        parts.writestr("sheet.xml", " " * 1_000_001)
    with pytest.raises(UserError, match="more than 1 MB"):
        read_sheet(tmp_path / "big.xlsx", ["image"])
