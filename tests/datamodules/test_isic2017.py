import pytest

from datamodules.errors import UserError
from datamodules.sources import isic2017


def read(root, required=("isic2017",), optional=()):
    return isic2017.read(
        required=required, optional=optional, root=str(root), url=None, download=False
    )


@pytest.fixture
def root(tmp_path):
    splits = {"Training": "A,1.0,0.0\nB,0.0,1.0", "Validation": "C,0.0,0.0", "Test_v2": "D,1.0,0.0"}
    for split, rows in splits.items():
        truth = tmp_path / f"ISIC-2017_{split}_Part3_GroundTruth.csv"
        truth.write_text(f"image_id,melanoma,seborrheic_keratosis\n{rows}\n")
    images = tmp_path / "ISIC-2017_Training_Data"
    images.mkdir()
    for name in ["A.jpg", "A_superpixels.png", "A_segmentation.png", "B.JPG", "D.jpg"]:
        (images / name).touch()
    people = "image_id,age_approximate,sex\nB,unknown,unknown\nA,55,female\n"
    (images / "ISIC-2017_Training_Data_metadata.csv").write_text(people)
    return tmp_path


def test_rows_have_their_label_split_files_and_details(root):
    rows = read(root).rows
    images = root / "ISIC-2017_Training_Data"
    assert rows[["id", "label", "split", "sex"]].to_numpy().tolist() == [
        ["A", 1, "train", "female"],
        ["B", 0, "train", ""],
        ["C", 0, "val", ""],
        ["D", 1, "test", ""],
    ]
    assert list(rows["path"]) == [f"{images}/A.jpg", f"{images}/B.JPG", "", f"{images}/D.jpg"]
    assert list(rows["mask"]) == [f"{images}/A_segmentation.png", "", "", ""]
    assert list(rows["age"].fillna(-1)) == [55, -1, -1, -1]


@pytest.mark.parametrize("label", ["0.5", "", "2"])
def test_a_bad_label_is_named_with_its_row(root, label):
    truth = root / "ISIC-2017_Validation_Part3_GroundTruth.csv"
    truth.write_text(f"image_id,melanoma,seborrheic_keratosis\nC,0,0\nE,{label},0\n")
    with pytest.raises(UserError, match=f"row 3: melanoma is '{label}'"):
        read(root)


def test_a_partial_copy_names_the_missing_table(root):
    (root / "ISIC-2017_Test_v2_Part3_GroundTruth.csv").unlink()
    with pytest.raises(UserError, match="has no ISIC-2017_Test_v2_Part3_GroundTruth"):
        read(root)


def test_absent_data_is_an_error_only_where_it_is_required(tmp_path):
    with pytest.raises(UserError, match=r"data.download=true.*data.root=.*data=synthetic"):
        read(tmp_path)
    reading = read(tmp_path, required=[], optional=["isic2017"])
    assert reading.rows.empty
    assert "Left out isic2017" in reading.notes[0]


def test_a_mistyped_domain_gets_the_nearest(root):
    with pytest.raises(UserError, match="Did you mean 'isic2017'"):
        read(root, optional=["isic17"])


def test_the_real_set_has_its_published_counts(real_data):
    rows = read(real_data / "isic2017").rows
    counts = rows.groupby("split")["label"].agg(["count", "sum"]).T.to_dict("list")
    assert counts == {"train": [2000, 374], "val": [150, 30], "test": [600, 117]}
    assert (rows["path"] != "").all()
    assert (rows.loc[rows["split"] != "test", "mask"] != "").all()
