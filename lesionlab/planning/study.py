"""Which rows each stage may see. Every rule that keeps test images out of training is here."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from datamodules import splits
from datamodules.errors import UserError, some
from datamodules.images import Preparation
from lesionlab.campaign.store import Campaign
from lesionlab.config.settings import Settings
from lesionlab.planning.enrolment import enrolled
from lesionlab.planning.reading import Domains, coverage, read_rows, require_images
from lesionlab.planning.stage import rows_digest


@dataclass(frozen=True, eq=False)
class Study:
    """A job's images. Each row has a `part`: train, val or test in the source, else pool or test.

    A row that may not be used, because its group is also in a part that is scored, has the part
    "". `given` rows are those whose labels came with the user's own table.
    """

    rows: pd.DataFrame
    source: str | None
    target: str | None
    ssl_domains: list[str]
    scored: list[str]  # the domains besides the source
    preparation: Preparation
    transductive: bool
    cross_validated: str | None  # the domain that has too few labels to be split
    coverage: dict[str, list[int]]
    notes: list[str]
    held_out: frozenset[str] = frozenset()  # the groups of one fold

    def part(self, domain: str | None, *parts: str) -> pd.DataFrame:
        rows = self._domains.get(domain, self.rows.iloc[:0])
        return rows[rows["part"].isin(parts)]

    def labelled(self, fraction: float, seed: int) -> pd.DataFrame:
        """The source's training labels."""
        rows = self.part(self.source, "train").dropna(subset="label")
        subset = splits.label_subset(rows, fraction, seed) if self.source else rows
        return subset[~subset["group"].isin(self.held_out)] if self.held_out else subset

    def validation(self) -> pd.DataFrame:
        return self.part(self.source, "val").dropna(subset="label")

    def pool(self) -> pd.DataFrame:
        """The target's images that may be trained on and asked about, with any labels."""
        return self.part(self.target, "pool", *(["test"] if self.transductive else []))

    def unlabelled(self, rows: pd.DataFrame) -> pd.DataFrame:
        """`rows` without their labels, and without images that cross-validation is to score.

        If those are most of the rows, only the present fold's are left out, so that the stage is
        trained for each fold.
        """
        if self.cross_validated and not self.transductive:
            given = self.rows["given"] & (self.rows["domain"] == self.cross_validated)
            scored = rows["group"].isin(self.rows.loc[given, "group"])
            if scored.sum() * 2 > len(rows):
                scored &= rows["group"].isin(self.held_out)
            rows = rows[~scored]
        return rows.drop(columns="label").drop_duplicates("digest")

    def for_pretext(self) -> pd.DataFrame:
        """The source's training part and the pools of the `ssl_domains`, whatever the target."""
        rows = self.rows[self.rows["domain"].isin([self.source, *self.ssl_domains])]
        seen = rows if self.transductive else rows[rows["part"].isin(["train", "pool"])]
        return self.unlabelled(seen)

    def holding_out(self, groups: frozenset[str]) -> "Study":
        return replace(self, held_out=groups)

    def fingerprint(self, *domains: str | None) -> list[str]:
        """What these domains' images and labels are, however they are split."""
        return [self._fingerprints[name] for name in domains if name in self._fingerprints]

    @cached_property
    def _domains(self) -> dict[str | None, pd.DataFrame]:
        return dict(list(self.rows.groupby("domain")))

    @cached_property
    def _fingerprints(self) -> dict[str | None, str]:
        crop = self.preparation.crop
        return {name: rows_digest(x, crop, ("split",)) for name, x in self._domains.items()}


def study(settings: Settings, campaign: Campaign | None, crop_of_init: str | None) -> Study:
    domains = Domains.of(settings)
    rows, notes = read_rows(settings, domains)
    for name in domains.required:
        require_images(rows, name, allow_missing=settings["data"]["allow_missing"])
    return split_study(settings, domains, rows, notes, campaign, crop_of_init)


def split_study(
    settings: Settings,
    domains: Domains,
    rows: pd.DataFrame,
    notes: list[str],
    campaign: Campaign | None = None,
    crop_of_init: str | None = None,
) -> Study:
    data = settings["data"]
    if domains.target:
        rows = rows[rows["domain"].isin([*domains.required, *domains.optional])]
    covered, notes = coverage(rows), list(notes)
    scored = [domains.target] if domains.target else _whole(covered, domains, data, notes)
    rows = rows.assign(given=_given(rows, settings, domains))
    few = _cross_validated(rows, settings, domains)
    rows = rows.assign(part=_parts(rows, domains.source, few, settings["split_seed"]))
    rows = rows[rows["path"] != ""]
    if campaign:
        target = enrolled(rows[rows["domain"] == domains.target], campaign, settings, notes)
        rows = pd.concat([rows.drop(target.index), target]).sort_index()
    rows = _without_leaks(rows, domains, notes)
    crop = _crop(rows, data["crop"], crop_of_init)
    return Study(
        rows=rows,
        source=domains.source,
        target=domains.target,
        ssl_domains=list(domains.optional or (domains.required if settings.adapts else ())),
        scored=scored,
        preparation=Preparation.of(data["size"], crop, data["margin"]),
        transductive=settings["protocol"] == "transductive",
        cross_validated=few,
        coverage=covered,
        notes=notes,
    )


def _whole(
    covered: dict[str, list[int]], domains: Domains, data: dict[str, bool], notes: list[str]
) -> list[str]:
    others = {name: counts for name, counts in covered.items() if name != domains.source}
    whole = [k for k, (n, listed) in others.items() if n == listed or (n and data["allow_missing"])]
    if partial := [name for name in others if name not in whole]:
        notes.append(
            f"Not scored, as images are missing: {', '.join(partial)}. "
            "data.allow_missing=true scores those that are there."
        )
    return whole


def _own(rows: pd.DataFrame, settings: Settings) -> pd.Series:
    public = rows["domain"].isin(settings["data"].get("domains", ()))
    return rows["dataset"].isin(["own", "archive"]) & ~public


def _given(rows: pd.DataFrame, settings: Settings, domains: Domains) -> pd.Series:
    """The labels of the user's table count from the start, unless they are to be asked for."""
    hidden = (rows["domain"] == domains.target) & settings["data"]["hide_labels"]
    return _own(rows, settings) & rows["label"].notna() & ~hidden


def _cross_validated(rows: pd.DataFrame, settings: Settings, domains: Domains) -> str | None:
    """The domain whose labels the last stage trains on, if it is the user's and has few."""
    name = domains.target if settings.asks else domains.source
    rows = rows[rows["domain"] == name]
    hidden = (rows["label"].notna() & ~rows["given"]).any()
    has_validation = name == domains.source and (rows["split"] == "val").any()
    few = rows.loc[rows["given"], "group"].nunique() < settings["data"]["few_labels"]
    return name if few and _own(rows, settings).all() and not (hidden or has_validation) else None


def _parts(rows: pd.DataFrame, source: str | None, few: str | None, seed: int) -> pd.Series:
    parts = []
    for name, domain in rows.groupby("domain"):
        if name == source:
            parts.append(splits.source_split(domain, seed, hold_out=name != few))
            continue
        part = splits.target_split(domain, seed)
        if name == few and not (domain["split"] == "test").any():
            part[domain["group"].isin(domain.loc[domain["given"], "group"])] = "pool"
        parts.append(part)
    return pd.concat(parts)


def _without_leaks(rows: pd.DataFrame, domains: Domains, notes: list[str]) -> pd.DataFrame:
    """Leave out training images whose group is also in validation or test.

    A target's drawn test part holds back only its own domain's images, so that a new target
    retrains nothing. Scoring leaves out whatever else was trained on.
    """
    part, group = rows["part"], rows["group"]
    fixed = (part == "test") & ((rows["domain"] == domains.source) | (rows["split"] == "test"))
    in_test = group.isin(group[fixed]) | (part == "test").groupby(
        [rows["domain"], group]
    ).transform("any")
    in_val = group.isin(group[part == "val"])
    leaks = (in_test & (part != "test")) | (in_val & part.isin(["train", "pool"]))
    for name, leaked in rows[leaks].groupby("domain"):
        notes.append(
            f"{len(leaked)} of {name}'s images are left out of training, as they share a lesion, "
            f"a patient or a file with validation or test images: {some(leaked['id'], 3)}."
        )
    return rows.assign(part=np.where(leaks, "", part))


def _crop(rows: pd.DataFrame, asked: str, of_init: str | None) -> str:
    maskless = rows.loc[rows["mask_digest"] == "", "id"]
    crop = asked if asked != "auto" else of_init or ("center" if len(maskless) else "mask")
    if crop == "mask" and len(maskless):
        raise UserError(
            f"A mask crop needs a mask for every image, and {len(maskless):,} have none: "
            f"{some(maskless)}. Add them, or set data.crop=center."
        )
    return crop
