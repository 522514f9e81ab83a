import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from omegaconf import OmegaConf

from datamodules.errors import UserError
from datamodules.sources import domains

PROJECT = Path(__file__).parents[2]
PUBLIC = OmegaConf.to_container(OmegaConf.load(PROJECT / "conf/domains/public.yaml"))
HAM = """lesion_id,image_id,dx,age,sex,localization
L1,ISIC_2,mel,35.0,male,back
L1,ISIC_1,mel,35.0,male,back
L2,ISIC_3,nv,30.0,female,chest
L3,ISIC_4,nv,60.0,female,ear
L4,ISIC_5,bkl,60.0,male,face
L5,ISIC_6,nv,,unknown,back
L6,ISIC_7,nv,45.0,male,unknown
L7,ISIC_8,bcc,45.0,male,face
"""


def read(root, required, optional=(), **more):
    return domains.read(
        required=required, optional=optional, root=str(root), domains=PUBLIC | more, download=False
    )


def labels(rows):
    return dict(zip(rows["id"], rows["label"].fillna(-1), strict=True))


def put(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return str(path)


@pytest.fixture
def root(tmp_path):
    put(tmp_path / "ham10000/HAM10000_metadata.csv", HAM)
    return tmp_path


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (PUBLIC["H"], {"ISIC_2": 1}),
        (PUBLIC["HA"], {"ISIC_3": 0}),
        (PUBLIC["HLH"], {"ISIC_4": 0}),
        ({"site": "back"}, {"ISIC_1": 1, "ISIC_2": 1, "ISIC_6": 0}),
        ({"site": ["Face", "ear"], "against": "benign"}, {"ISIC_4": 0, "ISIC_5": 0}),
        ({"site": "head", "sex": "male", "against": "all"}, {"ISIC_5": 0, "ISIC_8": 0}),
    ],
)
def test_a_rule_selects_and_labels_its_rows(root, rule, expected):
    assert labels(read(root, ["X"], X={"set": "ham10000", **rule}).rows) == expected


def test_images_are_found_in_any_set_with_their_own_first(root):
    own = put(root / "ham10000/images/ISIC_2.jpg")
    put(root / "isic2019/ISIC_2.jpg")
    put(root / "isic2017/ISIC_2_segmentation.png")
    other = put(root / "archive/ISIC_3_downsampled.JPG")
    rows = read(root, ["H", "HA", "HLH"]).rows
    assert list(rows["path"]) == [own, other, ""]
    assert set(rows["mask"]) == {""}


def test_optional_domains_without_metadata_are_left_out_with_a_note(root):
    reading = read(root, ["H"], ["H", "HA", "B", "M"])
    assert list(reading.rows["domain"]) == ["H", "HA"]
    assert reading.notes == [f"Left out B, M: {root} has no metadata of isic2019."]


@pytest.mark.parametrize(
    ("required", "optional", "rule", "message"),
    [
        (["hlh"], [], {}, "Did you mean 'HLH'"),
        (["H"], ["BLPP"], {}, "Did you mean 'BLP'"),
        (["B"], [], {}, r"ISIC 2019 is not in .*data.download=true"),
        (["X"], [], {"set": "archive"}, "isic image download"),
        (["X"], [], {"set": None}, "needs a set or ids"),
        (["X"], [], {"set": "ham1000"}, "Did you mean 'ham10000'"),
        (["X"], [], {"age_ovr": 3}, "Did you mean 'age_over'"),
        (["X"], [], {"age_over": "old"}, "age_over cannot be 'old'"),
        (["X"], [], {"site": ["ear", "fcae"]}, "Did you mean 'face'"),
        (["X"], [], {"age_over": 99}, "No image of ham10000 meets"),
        (["X"], [], {"ids": "absent.csv"}, "Cannot read absent.csv"),
    ],
)
def test_mistakes_are_named(root, required, optional, rule, message):
    with pytest.raises(UserError, match=message):
        read(root, required, optional, X={"set": "ham10000", **rule})


def test_one_sets_folder_is_not_taken_for_the_root(root):
    with pytest.raises(UserError, match="is the folder of one set"):
        read(root / "ham10000", ["H"])


@pytest.mark.parametrize(
    "text",
    [
        "image_id\nISIC_1\nISIC_3\nISIC_5\nISIC_9\n",
        "ISIC_1.jpg\r\nISIC_3_downsampled\r\n\r\nISIC_5\r\nISIC_9.jpg",
    ],
)
def test_a_list_without_classes_takes_the_sets_diagnoses(root, text):
    reading = read(root, ["X"], X={"ids": put(root / "ids.txt", text)})
    assert labels(reading.rows) == {"ISIC_1": 1, "ISIC_3": 0, "ISIC_5": -1, "ISIC_9": -1}
    assert list(reading.rows["lesion"]) == ["L1", "L2", "L4", "ISIC_9"]
    assert "X: 2 of 4 listed images have no label (ISIC_5, ISIC_9)." in reading.notes


def test_a_lists_classes_win_and_a_complete_list_needs_no_download(root):
    for number in (1, 3, 9):
        put(root / f"archive/ISIC_{number}.jpg")
    ids = put(root / "ids.csv", "Image ID;Class\nISIC_1;0,0E+00\nISIC_3;\nISIC_9;Melanoma\n")
    reading = read(root, ["M"], M=PUBLIC["M"] | {"ids": ids})
    assert labels(reading.rows) == {"ISIC_1": 0, "ISIC_3": -1, "ISIC_9": 1}
    assert list(reading.rows["dataset"]) == ["ham10000", "ham10000", "archive"]
    assert "diagnosis differs (ISIC_1)" in reading.notes[-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,class\nISIC_1,1\nISIC_2,0.5\n", "row 3: class is '0.5'"),
        ("id\nISIC_1\nTotal\n", "row 3: id is 'Total'"),
        ("id,class\n,1\n", "row 2: id is ''"),
        ("id\nISIC_1\nISIC_1_downsampled\n", "keep one row"),
        ("id,class,label\nISIC_1,1,0\n", "several class columns"),
        ("ISIC_1,1\nISIC_2,0\n", "needs a header"),
        ("image_id,class\n", "lists no images"),
    ],
)
def test_an_unclear_list_is_refused(root, text, message):
    with pytest.raises(UserError, match=message):
        read(root, ["X"], X={"ids": put(root / "ids.csv", text)})


def test_a_domain_can_come_from_an_archive_export(root):
    export = "isic_id,attribution,copyright_license,diagnosis\nA,Here,,nevus\nB,There,,melanoma\n"
    put(root / "archive/metadata.csv", export)
    assert labels(read(root, ["X"], X={"set": "archive", "origin": "There"}).rows) == {"B": 1}


def test_reading_imports_nothing_heavy():
    check = "import sys, datamodules.sources.domains; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", check], cwd=PROJECT, text=True)
    assert not {"torch", "pooch", "rich", "PIL"} & set(loaded.split())


def published(real_data, name):
    files = ["H_Train", "H_Val"] if name == "H" else [name]
    table = pd.concat(pd.read_csv(real_data / "domain_lists" / f"{file}.csv") for file in files)
    return dict(zip(table["image_id"], table["class"], strict=True))


def bare(rows):
    return labels(rows.assign(id=rows["id"].str.removesuffix("_downsampled")))


@pytest.fixture(scope="module")
def real(real_data):
    return read(real_data, list(PUBLIC))


@pytest.mark.parametrize("name", ["H", "HA", "HLH", "HLP", "B", "BA", "BLH", "BLP"])
def test_ham_and_bcn_rules_give_the_published_lists_id_for_id(real_data, real, name):
    rows = real.rows[real.rows["domain"] == name]
    assert labels(rows) == published(real_data, name)
    assert set(rows["split"]) == {""}


def test_msk_rules_are_near_the_published_lists_and_say_so(real_data, real):
    found = listed = 0
    for name in ("M", "MA", "MLH"):
        ours = bare(real.rows[real.rows["domain"] == name])
        found += len(ours)
        listed += len(ours.keys() & published(real_data, name).keys())
    assert (found, listed) == (1457, 1450)
    assert "Approximate domains: M, MA, MLH." in real.notes[0]


def test_the_published_list_gives_m_exactly(real_data):
    reading = read(real_data, ["M"], M=PUBLIC["M"] | {"ids": f"{real_data}/domain_lists/M.csv"})
    assert bare(reading.rows) == published(real_data, "M")
    assert not any("Approximate" in note for note in reading.notes)


def test_whole_sets_are_domains_too(real):
    old, new = (real.rows[real.rows["domain"] == name] for name in ("isic2017", "isic2019"))
    assert old["split"].value_counts().to_dict() == {"train": 2000, "test": 600, "val": 150}
    assert (new["label"].count(), new["label"].sum(), set(new["split"])) == (25331, 4522, {""})
    shared = set(old.loc[old["split"] == "test", "id"] + "_downsampled") & set(new["id"])
    assert len(shared) == 594
