import csv

import pandas as pd
import pytest

from datamodules.errors import UserError
from datamodules.manifest import manifest
from datamodules.sources import archive
from datamodules.sources.sheet import read_sheet

MELANOMA = "Malignant melanocytic proliferations (Melanoma)"
NOT_NEVUS = "Flat melanotic pigmentations - not melanocytic nevus"


def one_row(against="benign", **cells):
    export = pd.DataFrame([{"isic_id": "X", **cells}], index=[2], dtype=str)
    return archive.from_export(export, against=against)


def levels(*names):
    return {f"diagnosis_{level}": name for level, name in enumerate(names, 1)}


@pytest.mark.parametrize(
    ("cells", "against_nevus", "against_benign"),
    [
        (levels("Malignant", MELANOMA, "Melanoma in situ"), 1, 1),
        (levels("Benign", "Benign melanocytic proliferations", "Nevus"), 0, 0),
        ({"diagnosis": "nevus", **levels("Benign", NOT_NEVUS, "")}, None, 0),
        ({"diagnosis": "nevus", **levels("Indeterminate", "Indeterminate other", "")}, None, None),
        ({"diagnosis": "melanoma", **levels("Malignant", "", "")}, 1, 1),
        (levels("Malignant", "", ""), None, None),
        (levels("Malignant", "Malignant epidermal", "Basal cell carcinoma"), None, None),
        ({"diagnosis": "melanoma", "benign_malignant": "malignant"}, 1, 1),
        ({"diagnosis": "nevus", "benign_malignant": "benign"}, 0, 0),
        ({"diagnosis": "nevus", "benign_malignant": "indeterminate"}, None, None),
        ({"diagnosis": "dermatofibroma", "benign_malignant": ""}, None, 0),
        ({"diagnosis": "", "benign_malignant": "benign"}, None, 0),
        ({"diagnosis": "AIMP", "benign_malignant": "benign"}, None, None),
        ({"diagnosis": "not melanoma"}, None, None),
        ({}, None, None),
    ],
)
def test_only_whole_names_give_a_label(cells, against_nevus, against_benign):
    for against, expected in [("nevus", against_nevus), ("benign", against_benign)]:
        reading = one_row(against, **cells)
        [label] = reading.rows["label"]
        assert (None if pd.isna(label) else label) == expected
        assert any("1 of 1 images" in note for note in reading.notes) == (expected is None)


@pytest.mark.parametrize(
    ("cells", "site"),
    [
        ({"anatom_site_general": "head/neck"}, "head/neck"),
        ({"anatom_site_1": "Head and neck"}, "head/neck"),
        ({"anatom_site_1": "Lower extremity", "anatom_site_special": ""}, "lower extremity"),
        (
            {"anatom_site_general": "lower extremity", "anatom_site_special": "acral NOS"},
            "palms/soles",
        ),
    ],
)
def test_every_generation_names_a_site_alike(cells, site):
    assert list(one_row(**cells).rows["site"]) == [site]


def test_a_placeholder_is_no_patient():
    rows = one_row(patient_id="NA", lesion_id="IL_07").rows
    assert rows.loc[2, ["patient", "lesion"]].tolist() == ["", "IL_07"]


def test_a_bad_age_is_named_with_its_row():
    with pytest.raises(UserError, match="row 2: age_approx is 'old'"):
        one_row(age_approx="old")


def test_a_table_of_ones_own_is_no_export():
    assert not archive.is_export(["isic_id", "diagnosis", "label"])


@pytest.mark.parametrize(
    "name", ["diagnosis_only", "diagnosis_and_levels", "levels_only", "levels_and_both_sites"]
)
def test_each_real_generation_gives_the_same_columns_and_right_labels(real_data, name):
    path = real_data / "archive_exports" / f"{name}.csv"
    export = read_sheet(path, archive.HEADER_HINTS)
    assert archive.is_export(export.columns)
    rows = archive.from_export(export, against="nevus").rows
    assert set(rows) == set(manifest(rows)) - {"path", "mask", "domain", "split"}
    with path.open(encoding="utf-8") as file:
        raw = list(csv.DictReader(file))
    tests = {1: ("diagnosis_2", MELANOMA), 0: ("diagnosis_3", "Nevus")}
    if name == "diagnosis_only":
        tests = {1: ("diagnosis", "melanoma"), 0: ("diagnosis", "nevus")}
    for label, (column, value) in tests.items():
        expected = [row["isic_id"] for row in raw if row[column] == value]
        assert list(rows.loc[rows["label"] == label, "id"]) == expected
