"""Domains cut from the public sets under one root folder, as config declares them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from datamodules.errors import UserError, nearest, some
from datamodules.manifest import Reading, manifest
from datamodules.sources import archive, ham10000, isic2017, isic2019, metadata
from datamodules.sources.declaration import Declaration, declared, read_ids, select
from datamodules.sources.download import provide
from datamodules.sources.files import Files, bare_id

# In the order that they are searched. Each is in the folder of its name.
_DESCRIBE = {reader.NAME: reader.describe for reader in (ham10000, isic2019, isic2017, archive)}
_WORDS = ["diagnosis", "lesion", "patient", "site", "sex", "origin", "split", "dataset"]


def read(
    *,
    required: Sequence[str],
    optional: Sequence[str],
    root: str,
    domains: Mapping[str, object],
    download: bool,
    urls: Mapping[str, str | None] | None = None,
) -> Reading:
    """The `required` domains, and those `optional` ones whose metadata is there."""
    declarations = {name: declared(name, keys) for name, keys in domains.items()}
    names = list(dict.fromkeys([*required, *optional]))
    metadata.check_domains(names, declarations)
    sets = _Sets(Path(root).expanduser(), urls or {}, download)
    # A mistake in a list should not have to wait for a download.
    lists = {name: read_ids(ids) for name in names if (ids := declarations[name].ids)}
    for name in required:
        own = declarations[name].set
        if own and (name not in lists or (sets.locate(lists[name], own)["path"] == "").any()):
            sets.provide(own)

    tables, notes, left_out, approximate = [], [], [], []
    for name in names:
        declaration = declarations[name]
        if name in lists:
            rows = _by_list(lists[name], declaration, sets)
            notes += _list_notes(name, rows)
        else:
            try:
                rows = _by_rule(name, declaration, sets, name in required)
            except metadata.MetadataMissing:
                if name in required:
                    raise
                left_out.append(name)
                continue
            approximate += [name] * declaration.approximate
        tables.append(rows.assign(domain=name))
    if approximate:
        notes.append(
            f"Approximate domains: {', '.join(approximate)}. A rule gives only part of the "
            f"published lists. For the exact images, add data.domains.{approximate[0]}.ids=FILE."
        )
    if left_out:
        absent = dict.fromkeys(str(declarations[name].set) for name in left_out)
        notes.append(f"Left out {', '.join(left_out)}: {root} has no metadata of {some(absent)}.")
    return Reading(manifest(pd.concat(tables or [pd.DataFrame()], ignore_index=True)), notes)


class _Sets:
    """The sets under a root. Each is scanned and described once, and only if it is needed."""

    def __init__(self, root: Path, urls: Mapping[str, str | None], download: bool) -> None:
        for name in urls.keys() - _DESCRIBE.keys():
            raise UserError(f"data.urls has no set '{name}'. {nearest(name, _DESCRIBE)}")
        self._root, self._urls, self._download = root, urls, download
        self._files: dict[str, Files] = {}
        self._described: dict[str, pd.DataFrame] = {}

    def provide(self, name: str) -> None:
        folder = self._root / name
        if not folder.exists():
            self._check_root()
        provide(name, folder, self._urls.get(name), self._download)
        if name in self._files and not self._files[name].images:
            del self._files[name]

    def files(self, name: str) -> Files:
        if name not in self._files:
            self._files[name] = Files(self._root / name)
        return self._files[name]

    def described(self, name: str) -> pd.DataFrame:
        if name not in self._described:
            rows = _DESCRIBE[name](self.files(name)).reindex(columns=["id", "age", *_WORDS])
            rows[_WORDS] = rows[_WORDS].astype(str).fillna("")
            self._described[name] = rows
        return self._described[name]

    def locate(self, rows: pd.DataFrame, own: str | None) -> pd.DataFrame:
        """Add each id's path, its mask from the same set, and that set as `found_in`."""
        ids = rows["id"].tolist()
        found: dict[str, tuple[str, str, str]] = {}
        for name in _own_first(own):
            if len(found) == len(ids):
                break
            files = self.files(name)
            for image_id in ids:
                if image_id not in found and (path := files.image(image_id)):
                    found[image_id] = (path, files.mask(path), name)
        places = [found.get(image_id, ("", "", "")) for image_id in ids]
        return rows.join(pd.DataFrame(places, rows.index, ["path", "mask", "found_in"]))

    def _check_root(self) -> None:
        """A root that is itself a set would have a second copy downloaded into it."""
        tables = (*ham10000.TABLES, *isic2019.TABLES, *isic2017.TABLES)
        if any((self._root / table).exists() for table in tables):
            raise UserError(
                f"{self._root} is the folder of one set. Set data.root= to the folder that holds "
                f"{', '.join(f'{name}/' for name in _DESCRIBE)} or links of those names."
            )


def _by_rule(name: str, rule: Declaration, sets: _Sets, required: bool) -> pd.DataFrame:
    described = sets.described(str(rule.set))
    rows = select(rule, described)
    if required and rows.empty:
        origins = some(sorted(set(described["origin"].unique()) - {""})) or "none"
        raise UserError(
            f"No image of {rule.set} meets the rule data.domains.{name}. Loosen it, or check its "
            f"spelling. That set's origins: {origins}."
        )
    # An official split is balanced only for the whole set.
    return sets.locate(rows if len(rows) == len(described) else rows.assign(split=""), rule.set)


def _by_list(listed: pd.DataFrame, declaration: Declaration, sets: _Sets) -> pd.DataFrame:
    """The listed images, each described and spelled as in the first set that knows it."""
    keys = listed["id"].map(bare_id)
    known = pd.DataFrame(columns=["id", "age", *_WORDS])
    for name in _own_first(declaration.set):
        if keys.isin(known.index).all():
            break
        try:
            described = sets.described(name)
        except metadata.MetadataMissing:
            continue
        known = pd.concat([known, described.set_axis(described["id"].map(bare_id))])
    rows = known[~known.index.duplicated()].reindex(keys).set_axis(listed.index)
    rows = sets.locate(rows.assign(id=rows["id"].fillna(keys)), declaration.set)
    diagnosed = metadata.labels(rows["diagnosis"], declaration.against)
    label = listed["label"].where(listed["classed"], diagnosed)
    # What no set describes or holds can only come from an export.
    dataset = rows["dataset"].fillna(rows["found_in"]).replace("", archive.NAME)
    return rows.assign(label=label, dataset=dataset, split="", disputed=label + diagnosed == 1)


def _list_notes(name: str, rows: pd.DataFrame) -> list[str]:
    groups = {
        "are in no set's metadata, so their lesion, age and site are unknown": (
            rows["diagnosis"].isna()
        ),
        "have no label": rows["label"].isna(),
        "keep the list's class, though their set's diagnosis differs": rows["disputed"],
    }
    return [
        f"{name}: {which.sum()} of {len(rows)} listed images {what} "
        f"({some(rows.loc[which, 'id'], 3)})."
        for what, which in groups.items()
        if which.any()
    ]


def _own_first(own: str | None) -> list[str]:
    return sorted(_DESCRIBE, key=lambda name: name != own)
