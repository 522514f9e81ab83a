import pandas as pd
import pytest

from datamodules.atomic import replacing, write_text
from datamodules.spreadsheet import as_typed, write_csv


@pytest.mark.parametrize("folder", [False, True])
def test_an_interrupted_write_leaves_what_was_there(tmp_path, folder):
    write_text(destination := tmp_path / "a.txt", "old")

    def interrupted():
        with replacing(destination) as draft:
            write_text(draft / "part" if folder else draft, "new")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "old")]


def test_a_folder_appears_only_when_it_is_whole(tmp_path):
    with replacing(destination := tmp_path / "new" / "stage") as draft:
        write_text(draft / "inner" / "a.txt", "é")
        assert not destination.exists()
    assert (destination / "inner" / "a.txt").read_bytes() == "é".encode()


def test_names_stay_text_in_a_spreadsheet_and_come_back_as_typed(tmp_path):
    risky = ["=1+1", "+1", "-a", "@b", "\t=c", "\r=d", "'=e"]
    names = [*risky, "'plain", "007", 'a,"b"\nc', "a\r=1"]
    write_csv(pd.DataFrame({"id": names, "logit": -1.5}), tmp_path / "a.csv")
    read = pd.read_csv(tmp_path / "a.csv", dtype=str)
    assert read["id"].tolist() == [f"'{name}" if name in risky else name for name in names]
    assert read["id"].map(as_typed).tolist() == names
    assert set(read["logit"]) == {"-1.5"}
