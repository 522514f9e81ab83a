"""The ISIC 2019 challenge's training set, which joins HAM10000, BCN20000 and MSK."""

import numpy as np
import pandas as pd

from datamodules.errors import UserError, some
from datamodules.sources import metadata
from datamodules.sources.files import Files
from datamodules.sources.metadata import words

NAME = "isic2019"
TABLES = ("ISIC_2019_Training_GroundTruth.csv", "ISIC_2019_Training_Metadata.csv")
_DIAGNOSES = {
    "mel": "melanoma",
    "nv": "nevus",
    **dict.fromkeys(["bkl", "df", "vasc"], "benign"),
    **dict.fromkeys(["ak", "bcc", "scc"], "other"),
}
# The set does not say which images are MSK's. Earlier ids than this are other collections'.
_FIRST_MSK = "ISIC_0009868"


def describe(files: Files) -> pd.DataFrame:
    truth_path, path = (metadata.find_table(files, name) for name in TABLES)
    truth = metadata.read_table(truth_path, ["image", *_DIAGNOSES])
    table = metadata.read_table(
        path, ["image", "age_approx", "anatom_site_general", "lesion_id", "sex"]
    )
    ids = table["image"]
    if unmatched := set(ids.tolist()) ^ set(truth["image"].tolist()):
        raise UserError(
            f"{truth_path} and {path.name} list different images: {some(sorted(unmatched))}. "
            "Use the files as they were published."
        )
    found = [metadata.flags(truth, column, truth_path) for column in _DIAGNOSES]
    diagnosis = pd.Series(np.select(found, list(_DIAGNOSES.values()), ""), index=truth["image"])
    lesion = metadata.names(table, "lesion_id")
    origins = [lesion.str.startswith("HAM"), lesion.str.startswith("BCN"), ids >= _FIRST_MSK]
    return pd.DataFrame(
        {
            "id": ids,
            "diagnosis": ids.map(diagnosis),
            "lesion": lesion,
            "age": metadata.ages(table, "age_approx", path),
            "site": words(table, "anatom_site_general"),
            "sex": words(table, "sex"),
            "origin": np.select(origins, ["HAM", "BCN", "MSK"], ""),
            "dataset": NAME,
        }
    )
