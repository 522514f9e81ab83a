"""`lesionlab data check`: everything that is wrong with the data, in one pass."""

import pandas as pd

from datamodules.errors import UserError
from lesionlab import caches
from lesionlab.config.compose import settings_for
from lesionlab.console import say, show_table, track
from lesionlab.planning.reading import Domains, read_rows, require_images
from lesionlab.planning.study import split_study


def check_data(overrides: list[str]) -> None:
    """Raises `UserError` at the end if a run would refuse the data."""
    chosen = any(override.lstrip("+").startswith("experiment=") for override in overrides)
    settings = settings_for(overrides if chosen else ["+experiment=tf", *overrides])
    domains = Domains.of(settings)
    listed, notes = read_rows(settings, domains)
    study = split_study(settings, domains, listed, notes)
    cache = caches.announced(settings.path("cache_dir"), study.preparation, study.rows)
    broken = cache.fill(study.rows, track)
    _show_counts(study.rows)
    for note in study.notes:
        say(note)
    if study.cross_validated:
        say(f"{study.cross_validated} has few labels, so it is scored by cross-validation.")
    if settings["campaign"]:
        say("A campaign keeps the split that it has stored, which may differ from this one.")
    missing = listed[(listed["path"] == "") & listed["domain"].isin(domains.required)]
    for name, (found, total) in study.coverage.items():
        if found < total and name not in domains.required:
            say(f"{name} has {found:,} of its {total:,} images.")
    _show("Missing files", [f"{row.id} ({row.domain})" for row in missing.itertuples()])
    _show("Broken files", broken)
    _show("Identical files, which stay on one side of a split", _duplicates(study.rows))
    _show(
        "Groups that cross the given split, whose training images are left out", _crossing(listed)
    )
    if broken or (len(missing) and not settings["data"]["allow_missing"]):
        raise UserError(
            f"Missing files: {len(missing)}. Broken files: {len(broken)}. Put them right or take "
            "them out; data.allow_missing=true goes on without the missing ones."
        )
    for name in domains.required:
        require_images(listed, name, allow_missing=True)
    classes = study.part(study.source, "train")["label"].nunique()
    if chosen:
        study.labelled(settings["label_fraction"], settings["seed"])
    elif classes < 2:
        say(f"{study.source} lacks labels of a class, so it can only be a target, as in adapt.")
    say("The data is ready to train on.", "green")


def _show_counts(rows: pd.DataFrame) -> None:
    lines = [
        [
            domain,
            part or "left out",
            len(x),
            x["lesion"].nunique(),
            *((x["label"] == label).sum() for label in (1, 0)),
            x["label"].isna().sum(),
        ]
        for (domain, part), x in rows.groupby(["domain", "part"])
    ]
    show_table(["domain", "split", "images", "lesions", "melanoma", "benign", "unlabelled"], lines)


def _duplicates(rows: pd.DataFrame) -> list[str]:
    files = rows.drop_duplicates("path")
    return [
        ", ".join(same["id"]) + (" (their labels differ)" if same["label"].nunique() > 1 else "")
        for _, same in files[files.duplicated("digest", keep=False)].groupby("digest")
    ]


def _crossing(rows: pd.DataFrame) -> list[str]:
    given = rows[rows["split"] != ""]
    crossing = given[given.groupby("group")["split"].transform("nunique") > 1]
    return [
        f"{group}: " + ", ".join(x["id"] + " (" + x["split"] + ")")
        for group, x in crossing.groupby("group")
    ]


def _show(title: str, lines: list[str]) -> None:
    if lines:
        say(f"{title}: {len(lines)}", "bold yellow")
        say("\n".join(f"  {line}" for line in lines))
