import csv
import shutil
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import hydra
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from datamodules.errors import UserError
from datamodules.manifest import NUMBERS, TEXT
from datamodules.sources import table


@pytest.fixture
def clinic(tmp_path):
    """Write a table, if there is one, and empty files, and read them: no image is ever opened."""

    def read(text, files="", **settings):
        for name in files.split():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        path = tmp_path
        if text is not None:
            path = tmp_path / "lesions.csv"
            path.write_text(text, encoding="utf-8")
        usual = {"required": ["clinic"], "optional": [], "domain": "clinic", "path": path}
        return table.read(**usual | settings)

    return read


@pytest.fixture
def column(tmp_path):
    """A column by id, with paths inside the temporary folder and None for NaN."""

    def values(reading, name):
        cells = reading.rows.set_index("id")[name]
        if name in NUMBERS:
            return {key: None if cell != cell else cell for key, cell in cells.items()}
        return cells.str.removeprefix(f"{tmp_path}/").to_dict()

    return values


def test_ids_are_kept_as_typed_and_their_files_found(clinic, column):
    text = "image,label\n007,1\nX.jpg,1.0\nsub\\b.png,Melanoma\nNA, MEL \nimg_c,0\nlost,\n"
    reading = clinic(text, "007.jpg 7.jpg deep/X.JPG sub/b.png other/b.png NA.jpeg IMG_C.png")
    assert column(reading, "path") == {
        "007": "007.jpg",
        "X.jpg": "deep/X.JPG",
        "sub\\b.png": "sub/b.png",
        "NA": "NA.jpeg",
        "img_c": "IMG_C.png",
        "lost": "",
    }
    labels = {"007": 1, "X.jpg": 1, "sub\\b.png": 1, "NA": 1, "img_c": 0, "lost": None}
    assert column(reading, "label") == labels
    assert set(reading.rows["dataset"]) == {"own"}


def test_an_unknown_label_names_its_row(clinic):
    with pytest.raises(UserError, match=r"'0.5' \(lesions.csv, row 4\), 'bcc' \(.*row 5\)"):
        clinic("Title\nimage,label\na,1\nb,0.5\nc,bcc\n")


@pytest.mark.parametrize("text", ["image,label\nX,1\n", "image,label\n", None])
def test_companions_of_an_image_are_not_images(clinic, column, tmp_path, text):
    files = "X.JPG X_superpixels.png X_segmentation.png notes.csv ._X.JPG"
    reading = clinic(text, files, images=tmp_path)
    assert list(column(reading, "path").values()) == ["X.JPG"]
    assert list(column(reading, "mask").values()) == ["X_segmentation.png"]


def test_a_name_with_two_files_is_an_error_and_a_path_settles_it(clinic, column):
    with pytest.raises(UserError, match=r"row 2: '1\.jpg' could be"):
        clinic("image,label\n1.jpg,1\n", "1.jpg a/1.jpg x/a/1.jpg 2.jpg 2.png")
    reading = clinic("image,label\n./1.jpg,1\na/1.jpg,1\nb/1.jpg,0\n2.png,0\n")
    paths = {"./1.jpg": "1.jpg", "a/1.jpg": "a/1.jpg", "b/1.jpg": "", "2.png": "2.png"}
    assert column(reading, "path") == paths


def test_paths_from_another_computer_or_outside_the_folder(clinic, column, tmp_path):
    (tmp_path / "tables").mkdir()
    path = tmp_path / "tables" / "t.csv"
    path.write_text("image,label\nC:\\me\\A\\1.jpg,1\nC:\\me\\B\\1.jpg,0\n../far/2.jpg,0\n3,0\n")
    files = "photos/A/1.jpg far/2.jpg tables/own/3.jpg"
    reading = clinic(None, files, path=path, images=tmp_path / "photos")
    found = ["far/2.jpg", "tables/own/3.jpg", "photos/A/1.jpg", ""]
    assert list(column(reading, "path").values()) == found


def test_masks_belong_to_their_own_image(clinic, column, tmp_path):
    files = "a/1.jpg a/1_segmentation.png b/1.jpg 2.jpg m/2_segmentation.png 3.jpg m/3.png"
    text = "image,label,mask\na/1,1,\nb/1,0,\n2,0,n/a\n3,0,m/3.png\n"
    masks = {"a/1": "a/1_segmentation.png", "b/1": "", "2": "m/2_segmentation.png", "3": "m/3.png"}
    assert column(clinic(text, files, images=tmp_path), "mask") == masks
    with pytest.raises(UserError, match=r"masks.*not found: 2\.png \(row 2\)"):
        clinic("image,label,mask\n2.jpg,0,2.png\n")


def test_unlisted_images_keep_their_ids_as_the_folder_grows_and_moves(clinic, column, tmp_path):
    text = "image,label\na,1\n"
    before = clinic(text, "old/a.jpg old/may/b.jpg", images=tmp_path / "old")
    assert column(before, "label") == {"a": 1, "may/b.jpg": None}
    shutil.move(tmp_path / "old", tmp_path / "new")
    after = clinic(text, "new/b.jpg new/may/b.png", images=tmp_path / "new")
    assert column(after, "path")["may/b.jpg"] == "new/may/b.jpg"
    assert column(before, "lesion").items() < column(after, "lesion").items()


def test_folders_give_splits_and_classes(clinic, column):
    files = "Train/Melanoma/1.jpg Train/nevus/p/1.jpg valid/2.jpg mel/test/3.jpg 4.jpg pool/5.jpg"
    with pytest.raises(UserError, match=r"'pool' \(the folder of pool/5.jpg\)"):
        clinic(None, files)
    reading = clinic(None, ignore="pool")
    assert list(column(reading, "label").values()) == [None, 1, 0, 1, None, None]
    assert list(column(reading, "split").values()) == ["", "train", "train", "test", "", "val"]
    assert clinic(None, columns={"label": False}).rows["label"].isna().all()


def test_a_folder_of_unlabelled_images_inside_the_classes_is_no_class(clinic, column, tmp_path):
    reading = clinic(None, "mel/1.jpg pool/2.jpg", images=tmp_path / "pool")
    assert column(reading, "label") == {"mel/1.jpg": 1, "2.jpg": None}


def test_lesions_and_patients(clinic, column):
    reading = clinic(
        "image,label,lesion_id,patient_id\n"
        "a,1,1,A\nb,,1,a\nc,0,1,B\nd,0,n/a,Unknown\ne,1,n/a,Unknown\n"
        "f,0,2,B\ng,0,2,-\nh,0,d,#REF!\n"
    )
    lesions = ["A/1", "A/1", "B/1", "image/d", "image/e", "B/2", "B/2", "d"]
    assert list(reading.rows["lesion"]) == [f"clinic/{name}" for name in lesions]
    patients = ["A", "A", "B", "", "", "B", "B", ""]
    assert list(reading.rows["patient"]) == [name and f"clinic/{name}" for name in patients]


def test_a_repeated_row_is_dropped(clinic):
    reading = clinic("image,label\na,1\na,mel\na.jpg,1\n", "a.jpg")
    assert list(reading.rows["id"]) == ["a"]
    assert "3, 4" in reading.notes[0]


def test_usual_spellings_and_values_are_normalised(clinic):
    reading = clinic(
        "File Name;Dx;PatientID;Split;Gender;Age;Location\n"
        "a;mel;1; Validation;F;45,5;Upper  Back\nb;nv;2;TEST;Male;90+;unknown\n"
    )
    rows = reading.rows[["label", "patient", "split", "sex", "age", "site"]].fillna(-1)
    assert rows.to_numpy().tolist() == [
        [1, "clinic/1", "val", "female", 45.5, "upper back"],
        [0, "clinic/2", "test", "male", -1, ""],
    ]
    assert "dx as label" in reading.notes[0]
    assert "90+" in reading.notes[1]


def test_columns_can_be_named_or_left_unread(clinic, column):
    columns = {"image": "Bild Nr", "label": "Befund", "split": False, "age": None}
    reading = clinic("bild-nr,label,BEFUND,split\na,0,2,fold1\n", columns=columns, positive=2)
    assert column(reading, "label") == {"a": 1}
    assert column(reading, "split") == {"a": ""}


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("image,label\na,1\nb,0\na.jpg,0\n", {}, "rows 2, 4.*different label"),
        ("image,label,lesion\na,1,L\nb,0,M\nc,0,L\n", {}, r"L \(rows 2, 4\)"),
        ("image,label,lesion,patient\na,1,1,A\nb,1,1,B\nc,1,1,\n", {}, "row 4 has no patient"),
        ("image,label,patient\na,1,1.23E+11\n", {}, "row 2.*rounded"),
        ("image,label,split\na,1,holdout\n", {}, "row 2: split is 'holdout'"),
        ("image,label\n,1\n", {}, "row 2: image is ''"),
        ("image,label\n", {}, "lists no images"),
        ("image,befund\na,1\n", {}, "data.columns.label=NAME"),
        ("bild,label\na,1\n", {}, "data.columns.image=NAME"),
        ("image,dx,target\na,1,0\n", {}, "could be the label: target, dx"),
        ("image,befund\na,1\n", {"columns": {"label": "befnd"}}, "Did you mean 'befund'"),
        ("image,label\na,1\n", {"columns": {"patient": "x"}}, "Did you mean 'patient_id'"),
        ("image,label\na,1\n", {"images": "no/such/folder"}, "data.images is no/such/folder"),
        ("image,label,domain\na,1,X\nb,0,Y\n", {}, "X, Y: set source= and target="),
        ("image,label\na,1\n", {"optional": ["Z"], "domains": {"H": {}}}, "'Z'.*clinic.*ones: H"),
        ("isic_id,diagnosis_1\na,Benign\n", {"positive": "bcc"}, "data.columns.label=NAME"),
    ],
)
def test_mistakes_are_named(clinic, text, settings, message):
    with pytest.raises(UserError, match=message):
        clinic(text, "a.jpg", **settings)


def test_domains(clinic, column, tmp_path):
    one = "image,label,domain\na,1,Graz\nb,0,GRAZ\n"
    renamed = clinic(one, "a.jpg b.jpg c.jpg", images=tmp_path)
    assert set(renamed.rows["domain"]) == {"clinic"}
    assert "Graz, is read as clinic" in renamed.notes[0]
    assert set(clinic(one, required=["Graz"], images=tmp_path).rows["domain"]) == {"Graz"}
    apart = clinic(one, required=["Graz", "clinic"], images=tmp_path)
    assert column(apart, "domain") == {"a": "Graz", "b": "Graz", "c.jpg": "clinic"}
    several = clinic("image,label,domain\na,1,2023\nb,0,2024\nc,0,\n", required=[2023])
    assert column(several, "domain") == {"a": "2023", "b": "2024", "c": "clinic"}


def test_an_export_is_read_by_its_table_or_its_folder(clinic, column, tmp_path):
    (tmp_path / "metadata.csv").write_text(
        "isic_id,copyright_license,diagnosis,lesion_id,split\n"
        "I_1,CC-0,melanoma,IL_1,test\nI_2,CC-0,nevus,,\nI_3,CC-0,basal cell carcinoma,,\n"
    )
    reading = clinic(None, "I_1.JPG I_2.JPG")
    assert column(reading, "label") == {"I_1": 1, "I_2": 0, "I_3": None}
    assert column(reading, "path") == {"I_1": "I_1.JPG", "I_2": "I_2.JPG", "I_3": ""}
    assert column(reading, "lesion") == {"I_1": "IL_1", "I_2": "I_2", "I_3": "I_3"}
    assert column(reading, "split")["I_1"] == "test"
    assert set(reading.rows["dataset"]) == {"archive"}
    assert reading.rows.equals(clinic(None, path=tmp_path / "metadata.csv").rows)


def test_every_generation_of_real_exports_is_read(clinic, real_data):
    for path in (real_data / "archive_exports").glob("*.csv"):
        with path.open(encoding="utf-8") as text:
            ids = sorted(row["isic_id"] for row in csv.DictReader(text))
        rows = clinic(None, path=path).rows
        assert list(rows["id"]) == ids
        assert rows["label"].notna().any()


def test_the_config_reads_a_table_with_a_public_source(tmp_path):
    (tmp_path / "lesions.csv").write_text("image,label\na,2\n")
    (tmp_path / "ham10000").mkdir()
    (tmp_path / "ham10000" / "I_1.jpg").touch()
    (tmp_path / "ham10000" / "HAM10000_metadata.csv").write_text(
        "lesion_id,image_id,dx,dx_type,age,sex,localization\nL_1,I_1,nv,histo,50,male,back\n"
    )
    overrides = [f"++data.path={tmp_path}/lesions.csv", f"++data.root={tmp_path}"]
    overrides += ["++data.positive=[2]", "++data.download=false"]
    with hydra.initialize_config_dir(str(Path(__file__).parents[2] / "conf"), version_base=None):
        data = OmegaConf.to_object(hydra.compose(overrides=["+data=table", *overrides]).data)
    assert (data.pop("name"), data.pop("source"), data.pop("target")) == ("table", *["clinic"] * 2)
    assert data.pop("ssl_domains") == []
    read = hydra.utils.get_method(data.pop("_target_"))
    rows = read(required=["H", "clinic"], optional=["B"], **data).rows
    assert rows[["domain", "id", "label"]].to_numpy().tolist() == [
        ["H", "I_1", 0],
        ["clinic", "a", 1],
    ]


_HEADERS = st.sampled_from(["lesion", "patient", "domain", "split", "mask", "age", "sex", "site"])
_CELLS = st.sampled_from(["", "", "1", "0", "a", "a.jpg", "n/a", "test", "../", "C:\\", "x" * 300])
_OFTEN = settings(max_examples=60, suppress_health_check=list(HealthCheck))


def read_or_refused(read):
    try:
        rows = read().rows
    except UserError:
        return
    assert list(rows.columns) == [*TEXT, *NUMBERS]
    assert rows["label"].dropna().isin([0, 1]).all()
    assert rows["split"].isin(["", "train", "val", "test"]).all()
    assert (rows[["id", "lesion", "domain"]] != "").all(axis=None)
    assert all(not path or Path(path).is_file() for path in rows["path"])


@_OFTEN
@given(st.lists(_HEADERS, max_size=3, unique=True), st.sampled_from(",;\t"), st.data())
def test_any_table_gives_a_manifest_or_a_message(clinic, tmp_path, names, separator, data):
    cell = _CELLS | st.text(max_size=3)
    row = st.tuples(cell, st.sampled_from(["1", "0", ""]), *[cell] * len(names))
    lines = [["image", "label", *names], *data.draw(st.lists(row, max_size=4))]
    images = data.draw(st.sampled_from([None, tmp_path]))
    text = "\n".join(map(separator.join, lines))
    read_or_refused(lambda: clinic(text, "a.jpg 1.png", images=images))


_TABLE = [["image", "label", "age", "split"], ["a", "melanoma", 50, "test"], ["1", 0, 7.5, "train"]]
_SPLICES = st.tuples(
    st.integers(0, 9999),
    st.integers(0, 9),
    st.sampled_from([b'"', b"\0", b"\r", b"\n", b";", b"<", b"9" * 400]) | st.binary(max_size=3),
)


def spliced(content, splices):
    for at, cut, put in splices:
        at %= len(content) + 1
        content = content[:at] + put + content[at + cut :]
    return content


@pytest.mark.parametrize("kind", ["utf-8", "utf-16", "zip", "xml"])
@_OFTEN
@given(st.lists(_SPLICES, min_size=1, max_size=3), st.data())
def test_a_damaged_file_gives_a_manifest_or_a_message(clinic, tmp_path, kind, splices, data):
    path = tmp_path / ("damaged.csv" if kind.startswith("utf") else "damaged.xlsx")
    if path.suffix == ".csv":
        whole = "\n".join(",".join(map(str, row)) for row in _TABLE).encode(kind)
    else:
        pd.DataFrame(_TABLE).to_excel(path, header=False, index=False)
        whole = path.read_bytes()
    if kind == "xml":
        with ZipFile(BytesIO(whole)) as book, ZipFile(path, "w") as damaged:
            hit = data.draw(st.sampled_from(book.namelist()))
            for name in book.namelist():
                damaged.writestr(name, spliced(book.read(name), splices if name == hit else []))
    else:
        path.write_bytes(spliced(whole, splices))
    read_or_refused(lambda: clinic(None, "a.jpg 1.png", path=path))
