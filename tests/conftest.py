import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", HF_HUB_OFFLINE="1")
# The suite runs as one process for each core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Properties are tried on the same few examples in every run.
settings.register_profile("quick", max_examples=25, derandomize=True, database=None, deadline=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _wandb_folders(tmp_path_factory):
    for name in ("DATA", "CACHE", "CONFIG"):
        os.environ[f"WANDB_{name}_DIR"] = str(tmp_path_factory.mktemp(f"wandb_{name.lower()}"))


@pytest.fixture(scope="session")
def real_data():
    """Copies of the public data sets, which are not part of the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("LESIONLAB_TEST_DATA", default))
    if not folder.is_dir():
        pytest.skip("needs the public data sets: set LESIONLAB_TEST_DATA to their folder")
    return folder
