"""Recognise a campaign's images, and the lesions it asked about, in today's table.

`stored` is the campaign's `images` table, oldest sighting first. `rows` is a manifest with
`digest` and `group`.
"""

import pandas as pd


def comparable(rows: pd.DataFrame) -> pd.DataFrame:
    """Missing files share the digest "", but they are not one picture: each goes by its id."""
    table = rows.reset_index(drop=True)
    table["digest"] = table["digest"].mask(table["digest"] == "", "missing:" + table["id"])
    return table


def pictures(stored: pd.DataFrame, rows: pd.DataFrame) -> pd.Series:
    """The stored picture that each row shows, or NaN for a new one.

    Content decides. An id stands in only for new content, and only if the picture that last had
    that id is nowhere else in the table: then the file was saved again.
    """
    by_content = _look_up(rows["digest"], stored, "digest", "picture")
    last_seen = stored[stored["seen"] == stored.groupby("picture")["seen"].transform("max")]
    gone = last_seen[~last_seen["picture"].isin(by_content)]
    holders = stored.drop_duplicates("id", keep="last")
    by_id = _look_up(rows["id"], gone[gone.index.isin(holders.index)], "id", "picture")
    return by_content.fillna(by_id)


def splits(stored: pd.DataFrame, rows: pd.DataFrame, picture: pd.Series) -> pd.Series:
    """A known picture's own split, else that of its group's known members, else the one offered."""
    known = _look_up(picture, stored, "picture", "split")
    # A group that is on both sides cannot be scored anyway, so its new images may as well train.
    members = rows.assign(split=known).dropna(subset="split").sort_values("split", ascending=False)
    return known.fillna(_look_up(rows["group"], members, "group", "split")).fillna(rows["split"])


def renumbered(stored: pd.DataFrame, rows: pd.DataFrame, picture: pd.Series) -> bool:
    """Whether lesion ids have changed, so that a stored one may now mean another lesion."""
    before = stored[stored["seen"] == stored["seen"].max()]
    kept = picture.isin(before["picture"])
    pairs = set(zip(before["picture"], before["lesion"], strict=True))
    return not pairs.issuperset(zip(picture[kept], rows["lesion"][kept], strict=True))


def covering(
    stored: pd.DataFrame, queries: pd.DataFrame, rows: pd.DataFrame, picture: pd.Series
) -> pd.Series:
    """For each row, the query that was asked about its lesion, or "". `queries` is oldest first."""
    before = _look_up(picture, stored, "picture", "query")
    same_ids = not renumbered(stored, rows, picture)
    of_lesion: dict[str, str] = {}
    own = pd.Series(None, rows.index, dtype=object)
    for query, digest in zip(queries["query"], queries["digest"], strict=True):
        asked = stored[stored["digest"] == digest]
        # From the surest sign of the lesion to the weakest: the very file that was asked about,
        # that file saved again, the lesion's other images, and new images under its old id.
        found = rows["digest"] == digest
        if not found.any():
            found = picture.isin(asked["picture"])
        if not found.any() and rows["lesion"][before == query].nunique() == 1:
            found = before == query
        if not found.any() and same_ids:
            lesions = stored["lesion"][stored["query"] == query]
            found = rows["lesion"].isin(lesions) & picture.isna()
        lesion = rows["lesion"].isin(rows["lesion"][found])
        # If two asked lesions turn out to be one, each image keeps what was said about it.
        own[found | (lesion & (before == query) & own.isna())] = query
        of_lesion = dict.fromkeys(rows["lesion"][found], query) | of_lesion
    return own.fillna(rows["lesion"].map(of_lesion)).fillna("")


def _look_up(keys: pd.Series, table: pd.DataFrame, key: str, value: str) -> pd.Series:
    """The `value` of the last row of `table` with each of `keys`, or NaN."""
    return keys.map(dict(zip(table[key], table[value], strict=True))).astype(object)
