import pandas as pd
import pytest
from PIL import Image

from datamodules.identity import file_digest
from datamodules.manifest import manifest
from lesionlab.campaign.store import Answer, Campaign


@pytest.fixture
def table(tmp_path):
    """Rows from "id digest lesion group split" lines, on an index that is not 0, 1, 2."""

    def build(*lines):
        rows = pd.DataFrame(
            [line.split() for line in lines], columns=["id", "digest", "lesion", "group", "split"]
        )
        rows["path"] = [str(tmp_path / f"{digest}.png") for digest in rows["digest"]]
        rows = manifest(rows.assign(domain="clinic")).merge(rows[["id", "digest", "group"]])
        return rows.set_axis(rows["id"].rename(None))

    return build


@pytest.fixture
def rows(table):
    """One patient with two lesions, the first in two images, and three other patients."""
    rows = table(
        "a1 A1 LA P1 pool",
        "a2 A2 LA P1 pool",
        "b B LB P1 pool",
        "c C LC P2 test",
        "d D LD P3 pool",
        "e E LE P4 test",
    )
    for shade, path in enumerate(rows["path"]):
        Image.new("RGB", (1600, 1200), (40 * shade, 90, 60)).save(path)
    return rows


@pytest.fixture
def campaign(tmp_path, rows):
    """Round 1 asks about a1 and c."""
    campaign = Campaign(tmp_path / "campaign", create=True)
    campaign.enrol(rows)
    campaign.ask(1, rows.loc[["a1", "c"]])
    return campaign


@pytest.fixture
def enrol_files(campaign, rows):
    """Swap the rows' made-up digests for those of their files, as the page needs."""

    def enrol():
        rows["digest"] = rows["path"].map(file_digest)
        campaign.enrol(rows)

    enrol()
    return enrol


@pytest.fixture
def say(campaign):
    def say(image, answer, who="tester"):
        (query,) = (query for query in campaign.queries() if query.id == image)
        return campaign.record([Answer(query.query, answer, query.serial, who)], "page")

    return say
