"""Reading the domains that a job needs into one identified manifest."""

import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import pandas as pd
from hydra.utils import get_method

from datamodules.errors import UserError, some
from datamodules.identity import identify
from lesionlab import caches
from lesionlab.config.settings import DATA, Settings
from lesionlab.console import track


@dataclass(frozen=True)
class Domains:
    """The domains that a job names. `optional` ones are used if they are there."""

    source: str | None
    target: str | None
    optional: tuple[str, ...]

    @classmethod
    def of(cls, settings: Settings) -> "Domains":
        source, target = settings["source"], settings["target"]
        if settings.adapts:
            target = settings["data"]["target"] if target is None else target
            if target is None:
                raise UserError(
                    f"{settings['name']} adapts to a target, and data={settings['data']['name']} "
                    "has one domain. Use data=skin_domains, data=table or data=synthetic."
                )
            source = None if source == target else source
        elif source is None:
            raise UserError(f"{settings['name']} needs labels to train on. Set source=.")
        every = settings.has("pretext") or target is None
        optional = tuple(map(str, settings["ssl_domains"])) if every else ()
        source, target = (None if name is None else str(name) for name in (source, target))
        return cls(source, None if target == source else target, optional)

    @property
    def required(self) -> tuple[str, ...]:
        return tuple(name for name in (self.source, self.target) if name is not None)


def read_rows(settings: Settings, domains: Domains) -> tuple[pd.DataFrame, list[str]]:
    """The identified manifest, with the rows of missing files, and the reader's notes."""
    reader = {key: x for key, x in settings["data"].items() if key not in DATA}
    optional = [name for name in domains.optional if name not in domains.required]
    arguments = json.dumps(reader | {"required": domains.required, "optional": optional})
    return _read(arguments, settings.path("cache_dir"))


def coverage(rows: pd.DataFrame) -> dict[str, list[int]]:
    """For each domain: images found, images listed."""
    found = (rows["path"] != "").groupby(rows["domain"]).agg(["sum", "size"])
    return dict(zip(found.index, found.to_numpy().tolist(), strict=True))


def require_images(rows: pd.DataFrame, domain: str, *, allow_missing: bool) -> None:
    listed = rows[rows["domain"] == domain]
    missing = listed.loc[listed["path"] == "", "id"]
    if len(missing) == len(listed):
        raise UserError(
            f"None of {domain}'s {len(listed):,} images was found. Check data.root= or, for your "
            "own table, data.images=."
        )
    if len(missing) and not allow_missing:
        raise UserError(
            f"{len(missing):,} of {domain}'s {len(listed):,} images were not found: "
            f"{some(missing)}. Add them, or go on without them with data.allow_missing=true."
        )


def forget() -> None:
    """Look at the files again. The jobs of one sweep share what the first of them read."""
    _read.cache_clear()


@lru_cache(maxsize=16)
def _read(arguments: str, cache_dir: Path) -> tuple[pd.DataFrame, list[str]]:
    given = json.loads(arguments)
    reading = get_method(given.pop("_target_"))(**given)
    return identify(reading.rows, caches.digests(cache_dir), track), reading.notes
