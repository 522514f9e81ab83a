import pytest

from datamodules.sources.files import Files


def scan(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return Files(folder)


@pytest.mark.parametrize("name", ["X.jpg", "X.JPG", "X.Jpeg", "X.png", "X.TIFF", "X.webp"])
def test_superpixels_masks_tables_and_litter_are_not_images(tmp_path, name):
    litter = ["._X.jpg", "__MACOSX/X.jpg", ".thumbnails/Y.jpg", "X_superpixels.png", "X.csv"]
    files = scan(tmp_path, name, "X_segmentation.png", *litter)
    assert files.images == {"X": [str(tmp_path / name)]}
    assert files.mask(files.image("X")) == str(tmp_path / "X_segmentation.png")
    assert files.named("absent.csv", "x.CSV") == tmp_path / "X.csv"


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("A", ["A.jpg"]),
        ("A_downsampled", ["A_downsampled.jpg"]),
        ("B", ["B_downsampled.jpg"]),
        ("C_downsampled", ["C.jpg"]),
        ("C.JPG", ["C.jpg"]),
        ("1.2", ["1.2.png"]),
        ("7", []),
        ("007", ["007.jpg", "007.png"]),
        ("007.png", ["007.png"]),
        ("D", ["one/D.jpg", "two/D.jpg"]),
        ("two\\D.jpg", ["two/D.jpg"]),
        ("three/D.jpg", []),
    ],
)
def test_an_id_finds_its_own_files(tmp_path, typed, found):
    names = "A.jpg A_downsampled.jpg B_downsampled.jpg C.jpg 1.2.png 007.jpg 007.png"
    files = scan(tmp_path, *names.split(), "one/D.jpg", "two/D.jpg")
    assert files.matches(typed) == [str(tmp_path / name) for name in found]


def test_a_shrunken_image_does_not_get_the_full_size_mask(tmp_path):
    files = scan(tmp_path, "X_downsampled.jpg", "X_segmentation.png")
    assert files.mask(files.image("X")) == ""


def test_linked_folders_are_followed_once(tmp_path):
    scan(tmp_path, "elsewhere/X.jpg", "root/Y.jpg")
    for link, to in [("a", "elsewhere"), ("b", "elsewhere"), ("loop", "root")]:
        (tmp_path / "root" / link).symlink_to(tmp_path / to)
    assert Files(tmp_path / "root").images == {
        "X": [str(tmp_path / "root/a/X.jpg")],
        "Y": [str(tmp_path / "root/Y.jpg")],
    }


def test_an_absent_folder_holds_nothing(tmp_path):
    assert Files(tmp_path / "absent").image("X") == ""
