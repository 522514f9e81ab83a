import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

from datamodules.sources import synthetic

LOOKS = {
    "north": {"prevalence": 0.4, "tint": [0, 0, 0], "noise": 0.01},
    "south": {"prevalence": 0.4, "tint": [0.05, 0, -0.05], "noise": 0.01},
}


@dataclass
class Clinic:
    """A user's folder of images and their table, which a test may change."""

    folder: Path
    table: pd.DataFrame

    def save(self, table=None):
        """The overrides that read it."""
        (self.table if table is None else table).to_csv(self.folder / "lesions.csv", index=False)
        return ["data=table", f"data.path={self.folder / 'lesions.csv'}", "data.download=false"]

    def file(self, image):
        return self.folder / f"{image}.png"


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    root = tmp_path_factory.mktemp("drawn")
    return synthetic.read(
        required=list(LOOKS), optional=[], root=str(root), lesions=60, pixels=48, domains=LOOKS
    ).rows


@pytest.fixture
def clinic(drawn, tmp_path):
    folder = tmp_path / "clinic"
    folder.mkdir()
    for path in drawn["path"]:
        shutil.copy(path, folder)
    names = {"id": "image", "lesion": "lesion_id", "patient": "patient_id"}
    table = drawn[[*names, "label", "domain"]].rename(columns=names)
    return Clinic(folder, table.assign(label=table["label"].astype("Int64")))


@pytest.fixture
def runs(tmp_path):
    return tmp_path / "runs"


@pytest.fixture(scope="session")
def shared_runs(tmp_path_factory):
    """For tests that do not mind finding some stages done."""
    return tmp_path_factory.mktemp("runs")
