"""Squaring today's table with what a campaign has stored."""

import pandas as pd

from datamodules.errors import UserError, some
from lesionlab.campaign.store import Campaign
from lesionlab.config.settings import Settings


def enrolled(
    rows: pd.DataFrame, campaign: Campaign, settings: Settings, notes: list[str]
) -> pd.DataFrame:
    """The target's rows with the campaign's split. Adds to `notes` where the two disagree."""
    if absent := campaign.absent(rows):
        lost = f"{len(absent)} lesions that the campaign has answers for are not in this data"
        if not settings["data"]["allow_missing"]:
            raise UserError(
                f"{lost}: {some(absent)}. Check data.path= and data.images=, or train without "
                "those answers with data.allow_missing=true. The campaign keeps them."
            )
        notes.append(f"{lost}, so those answers are not used: {some(absent)}.")
    # Like an answer, the table's label then covers the whole lesion. Where there are both, the
    # table wins: a label that reached it after the answer is likely a biopsy's.
    given = rows["label"].where(rows["given"]).groupby(rows["lesion"]).transform("first")
    rows = rows.assign(label=given.fillna(rows["label"]), given=given.notna())
    rows["part"] = campaign.enrol(rows.assign(split=rows["part"]))
    overruled = rows.loc[(campaign.answers(rows)["label"] - given).abs() == 1, "id"]
    if len(overruled):
        notes.append(f"The table's label is used instead of the answer for: {some(overruled)}.")
    if tested := (rows["given"] & (rows["part"] == "test")).sum():
        notes.append(
            f"{tested} of the table's labelled images are in the campaign's test part, so they "
            "are scored and not trained on."
        )
    return rows
