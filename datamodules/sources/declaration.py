"""What config says about one domain: a rule over a public set's metadata, or a list of ids."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

from datamodules.errors import UserError, nearest, some
from datamodules.sources import metadata
from datamodules.sources.catalogue import CATALOGUE
from datamodules.sources.files import bare_id
from datamodules.sources.labels import plain, vocabulary
from datamodules.sources.sheet import NoHeaderError, read_sheet

# Each region holds HAM10000's words for it, and the ISIC's.
REGIONS = {
    "body": (
        *("abdomen", "back", "chest", "trunk", "upper extremity", "lower extremity"),
        *("anterior torso", "lateral torso", "posterior torso"),
    ),
    "head": ("face", "ear", "neck", "scalp", "head/neck"),
    "palms": ("acral", "hand", "foot", "palms/soles"),
}
_ISIC_ID = r"ISIC_[\w.]+"
_ID_COLUMNS = ("image_id", "isic_id", "image", "image_name", "id")
_CLASS_COLUMNS = ("class", "label", "target", "melanoma")


@dataclass(frozen=True)
class Declaration:
    """docs/data.md describes the keys. `ids` replaces the rule."""

    set: str | None = None
    ids: str | list[str] | None = None
    origin: str | None = None
    site: str | list[str] | None = None
    sex: str | None = None
    age_over: float | None = None
    age_up_to: float | None = None
    one_per_lesion: bool = False
    against: str = "nevus"
    approximate: bool = False


def declared(name: str, keys: object) -> Declaration:
    where = f"data.domains.{name}"
    if not isinstance(keys, Mapping) or not (keys.get("set") or keys.get("ids")):
        raise UserError(f"{where} needs a set or ids, as in '{{set: ham10000, site: head}}'.")
    kinds: dict[str, Any] = {field.name: field.type for field in fields(Declaration)}
    kinds |= dict.fromkeys(["ids", "site"], str | list | None)
    kinds |= dict.fromkeys(["age_over", "age_up_to"], int | float | None)
    choices = {"set": CATALOGUE.keys(), "against": metadata.NEGATIVES.keys()}
    for key, value in keys.items():
        if key not in kinds:
            raise UserError(f"{where} has no key '{key}'. {nearest(str(key), kinds)}")
        if not isinstance(value, kinds[key]):
            kind = getattr(kinds[key], "__name__", kinds[key])
            raise UserError(f"{where}.{key} cannot be {value!r}. Its type is {kind}.")
        if key in choices and value is not None and value not in choices[key]:
            raise UserError(f"{where}.{key} cannot be '{value}'. {nearest(value, choices[key])}")
    return Declaration(**keys)


def select(rule: Declaration, described: pd.DataFrame) -> pd.DataFrame:
    """The labelled rows of a set that meet a rule. An unknown age or site meets no condition."""
    rows = described.assign(label=metadata.labels(described["diagnosis"], rule.against))
    if rule.one_per_lesion:
        rows = rows[(rows["lesion"] == "") | ~rows["lesion"].duplicated()]
    keep = rows["label"].notna()
    for column, wanted in (("origin", rule.origin), ("sex", rule.sex)):
        if wanted is not None:
            keep &= rows[column].str.lower() == wanted.lower()
    if rule.site is not None:
        keep &= rows["site"].isin(_sites(_several(rule.site), described))
    if rule.age_over is not None:
        keep &= rows["age"] > rule.age_over
    if rule.age_up_to is not None:
        keep &= rows["age"] <= rule.age_up_to
    return rows[keep]


def read_ids(files: str | list[str]) -> pd.DataFrame:
    """The lists' `id` and, for those with a class column (`classed`), their `label`."""
    listed = pd.concat([_read_list(Path(file).expanduser()) for file in _several(files)])
    twice = listed.loc[listed["id"].map(bare_id).duplicated(), "id"]
    if len(twice):
        raise UserError(f"{some(_several(files))}: keep one row for each of {some(twice)}.")
    return listed.reset_index(drop=True)


def _read_list(path: Path) -> pd.DataFrame:
    try:
        table = read_sheet(path, _ID_COLUMNS)
    except NoHeaderError:
        # Bare ISIC ids need no header to be understood.
        ids = path.read_text(encoding="utf-8-sig", errors="replace").split()
        if not all(re.fullmatch(_ISIC_ID, each) for each in ids):
            raise
        table = pd.DataFrame({"id": ids})
    if table.empty:
        raise UserError(f"{path} lists no images.")
    ids = table[next(column for column in _ID_COLUMNS if column in table)]
    metadata.check_ids(ids, path)
    metadata.refuse(ids, ~ids.str.fullmatch(_ISIC_ID), path, "An id looks like ISIC_0000000.")
    classes = [column for column in _CLASS_COLUMNS if column in table]
    if len(classes) > 1:
        raise UserError(f"{path} has several class columns: {some(classes)}. Keep one.")
    rows = pd.DataFrame({"id": ids, "classed": bool(classes), "label": float("nan")})
    if classes:
        cells, meanings = table[classes[0]], vocabulary()
        spelled = metadata.numbers(cells).map({0: "0", 1: "1"}).fillna(cells).map(plain)
        fix = "Write 1 for melanoma, 0 for benign, or nothing."
        metadata.refuse(cells, ~spelled.isin(list(meanings)), path, fix)
        rows["label"] = spelled.map(meanings)
    return rows


def _sites(wanted: list[str], described: pd.DataFrame) -> list[str]:
    known = {*REGIONS, *described["site"].unique()} - {""}
    for site in wanted:
        if site.lower() not in known:
            raise UserError(f"No image of that set has the site '{site}'. {nearest(site, known)}")
    return [site for name in map(str.lower, wanted) for site in REGIONS.get(name, (name,))]


def _several(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else [str(each) for each in value]
