"""Turning an experiment's list of stages into keyed stages on a study's rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from datamodules import splits
from datamodules.errors import UserError
from lesionlab.config.kinds import LOOP, ROUNDS, on_features
from lesionlab.config.settings import Settings
from lesionlab.config.source_code import code_digest, targets
from lesionlab.planning.stage import Stage, digest, runner
from lesionlab.planning.start import start
from lesionlab.planning.study import Study

# Is handed each stage in turn, and says whether it is finished afterwards. A plan only looks.
Need = Callable[[Stage], bool]


@dataclass(frozen=True)
class Chain:
    settings: Settings
    study: Study
    need: Need

    def stages(self) -> Iterator[Stage]:
        """The start and each stage after it, short of any rounds. Each is needed as it comes."""
        parent = self._needed(start(self.settings, self.study.preparation))
        yield parent
        for name, config in self.settings.stages.items():
            rows = self._rows(config)
            if rows is not None:
                parent = self.stage(name, parent, rows)
                yield parent

    def stage(self, name: str, parent: Stage, rows: dict[str, pd.DataFrame]) -> Stage:
        """Need the stage `name` on these rows, after its features if it reads cached ones."""
        config, study = self.settings.stages[name], self.study
        rows = {role: part for role, part in rows.items() if len(part)}
        if on_features(config):
            parent = self.features(parent, pd.concat(rows.values()))
        watchers = {key: x for key, x in (config.get("watchers") or {}).items() if x}
        stage = Stage(
            name,
            _effective(config, rows),
            study.preparation,
            parent,
            rows,
            trainer=self.settings.keyed_trainer,
            unkeyed={"watchers": watchers},
            unkeyed_rows=self._watched(watchers),
            recipe=self.recipe(name, parent),
        )
        return self._needed(stage)

    def features(self, parent: Stage, wanted: pd.DataFrame) -> Stage:
        if parent.has_features:
            return parent
        stage = Stage(
            "features",
            {"kind": "features"},
            self.study.preparation,
            parent,
            trainer=self.settings.keyed_trainer,
            unkeyed_rows={"wanted": wanted},
            recipe=parent.recipe,
        )
        return self._needed(stage)

    def recipe(self, name: str, parent: Stage) -> str:
        config, study = self.settings.stages[name], self.study
        varying = ("seed", "label_fraction", "rounds", "watchers")
        others = {"pretext": study.ssl_domains, "classifier": [], "probe": []}
        return digest(
            parent.recipe,
            {key: x for key, x in config.items() if key not in varying},
            code_digest([runner(config["kind"]), *targets(_without(config, "watchers"))]),
            study.fingerprint(study.source, *others.get(config["kind"], [study.target])),
            [vars(study.preparation), study.transductive, self.settings.keyed_trainer],
            self.settings["oracle"] if config["kind"] in ROUNDS else None,
        )

    def source_rows(self, config: dict[str, Any]) -> pd.DataFrame:
        return self.study.labelled(config["label_fraction"], config["seed"])

    def _rows(self, config: dict[str, Any]) -> dict[str, pd.DataFrame] | None:
        """What a stage trains on; None if it is skipped, for want of a source or of labels."""
        study, kind = self.study, config["kind"]
        if kind == "pretext":
            images = study.for_pretext()
            if len(images) < 2:
                raise UserError(f"Pretraining needs two images or more, and has {len(images)}.")
            return {"unlabelled": images}
        if kind in ROUNDS or study.source is None:
            return None
        rows = {"labelled": self.source_rows(config)}
        # A fold counts the labels that it holds out too, so that it trains as the final model does.
        whole = study.holding_out(frozenset()) if study.held_out else study
        least = config.get("min_labels")
        if least and len(whole.labelled(config["label_fraction"], config["seed"])) < least:
            return None
        if kind == "adaptation":
            pool = study.unlabelled(study.pool())
            return rows | {"unlabelled": pool} if len(pool) else None
        return rows | {"validation": study.validation()} if config.get("patience") else rows

    def _watched(self, watchers: dict[str, Any]) -> dict[str, pd.DataFrame]:
        """The labelled images that an online probe reads, if there are any of both classes."""
        most = max((watcher.get("images", 0) for watcher in watchers.values()), default=0)
        watched = {}
        for role in ("train", "val") if most else ():
            rows = self.study.part(self.study.source, role).dropna(subset="label")
            if rows["label"].nunique() < 2:
                return {}
            # The rarer class is kept whole where it can be: it is what makes the score noisy.
            chance = pd.Series(splits.draw(rows["id"].tolist(), 0, "probe"), rows.index)
            turn = chance.groupby(rows["label"]).rank().to_numpy()
            watched[role] = rows.iloc[np.argsort(turn, kind="stable")[: max(most, 2)]]
        return watched

    def _needed(self, stage: Stage) -> Stage:
        self.need(stage)
        return stage


def _effective(config: dict[str, Any], rows: dict[str, pd.DataFrame]) -> dict[str, Any]:
    """The settings that take effect, with the length of training worked out."""
    settings = _without(
        config, "watchers", "label_fraction", "min_labels", "max_steps", "small_batch_size", *LOOP
    )
    if config.get("augment") is False:
        settings["views"] = None
    if config["kind"] in ("pretext", "classifier"):
        images = len(rows["labelled" if "labelled" in rows else "unlabelled"])
        batch = config["batch_size"]
        batch = min(config.get("small_batch_size", batch), batch) if images < batch else batch
        most = config["max_steps"]
        steps = min(filter(None, [ceil(images / batch), config["epoch_steps"], most]))
        epochs = min(config["epochs"], most // steps) if most else config["epochs"]
        epochs += config.get("head_epochs", 0)
        settings |= {"batch_size": batch, "epoch_steps": steps, "epochs": epochs}
    return settings


def _without(config: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: x for key, x in config.items() if key not in keys}
