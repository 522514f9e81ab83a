"""A stage, and the key under which it is stored."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from datamodules.cache import content_keys
from datamodules.images import Preparation
from lesionlab.config.kinds import ROUNDS, on_features
from lesionlab.config.source_code import code_digest, targets

SCORING = ("score", "cross_validation")
TRAINING = ("pretext", "classifier", "adaptation", "rounds")
# Besides pixels and labels, a stage's output holds who its images are of: a model remembers what
# it has seen, and a score lists its images.
_NAMES = ("id", "lesion", "patient")
_DETAILS = ("group", "domain", "age", "site", "sex", "given")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def rows_digest(rows: pd.DataFrame, crop: str, columns: tuple[str, ...] = ()) -> str:
    read = [rows[column].tolist() for column in ("label", *columns) if column in rows]
    return digest(content_keys(rows, crop), read)


@dataclass(frozen=True, eq=False)
class Stage:
    """One step of a chain: settings, the manifest rows that it reads, and its parent's model."""

    name: str
    settings: dict[str, Any]  # with its `kind`
    preparation: Preparation
    parent: "Stage | None" = None
    rows: dict[str, pd.DataFrame] = field(default_factory=dict)  # by role
    others: tuple["Stage", ...] = ()  # further models that it reads
    trainer: dict[str, Any] = field(default_factory=dict)  # Lightning's settings that matter
    # The rest changes no output, so it is not in the key.
    unkeyed: dict[str, Any] = field(default_factory=dict)
    unkeyed_rows: dict[str, pd.DataFrame] = field(default_factory=dict)
    recipe: str = ""  # like the key, but the same for all seeds and label fractions

    @property
    def kind(self) -> str:
        return str(self.settings["kind"])

    def ancestry(self) -> Iterator["Stage"]:
        """This stage, its parent, and so on."""
        yield self
        if self.parent:
            yield from self.parent.ancestry()

    @property
    def modules(self) -> list[str]:
        return [runner(self.kind), *targets(self.settings)]

    @cached_property
    def code(self) -> str:
        return code_digest(self.modules)

    @cached_property
    def key(self) -> str:
        crop, columns = self.preparation.crop, _NAMES + (_DETAILS if self.kind in SCORING else ())
        return digest(
            self.settings,
            {role: rows_digest(rows, crop, columns) for role, rows in self.rows.items()},
            vars(self.preparation) if self.parent else None,
            [stage.key for stage in (self.parent, *self.others) if stage],
            self.trainer,
            self.code,
        )

    @property
    def steps(self) -> int:
        return (
            self.settings["epochs"] * self.settings["epoch_steps"] if self.kind in TRAINING else 0
        )

    @property
    def reads_features(self) -> bool:
        return on_features(self.settings)

    @property
    def has_features(self) -> bool:
        """Whether a features stage has run since the backbone last changed."""
        kept = self.reads_features and self.parent is not None and self.parent.has_features
        return self.kind == "features" or kept

    @property
    def has_head(self) -> bool:
        if self.kind == "features" and self.parent:
            return self.parent.has_head
        if self.kind == "init":
            return bool(self.settings["head"])
        return self.kind not in ("backbone", "pretext")


def runner(kind: str) -> str:
    """The module that runs a kind of stage."""
    return f"lesionlab.stages.{ROUNDS.get(kind, kind)}"
