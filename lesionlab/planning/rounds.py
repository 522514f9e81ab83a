"""The active loop: train on the labels so far, choose lesions, ask, and again."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from datamodules import splits
from lesionlab.model_files import QUERIES
from lesionlab.planning.chain import Chain
from lesionlab.planning.oracles import Oracle, SimulatedOracle
from lesionlab.planning.stage import Stage
from lesionlab.store import Store, verify

NO_ORACLE = (
    "No rounds were run. To label more images, add oracle=human campaign=DIR. To simulate rounds "
    "with the table's own labels, add data.hide_labels=true."
)


@dataclass(frozen=True)
class Round:
    number: int
    model: Stage
    labels: pd.Series  # of the pool's rows; NaN where there is none yet
    lesions: int  # asked about so far, or labelled in the user's table


@dataclass
class Loop:
    """The rounds of the stage `name`, after `start`.

    Rounds that the oracle was asked before are replayed, whatever today's model would choose.
    """

    chain: Chain
    name: str
    start: Stage
    oracle: Oracle
    store: Store
    unplanned: int = 0  # rounds that depend on queries still to be chosen
    waiting: int | None = None  # the round that a person has yet to finish
    ran_out: int | None = None  # the round for which there was nothing left to ask

    @property
    def notes(self) -> list[str]:
        if self.ran_out == 1 and isinstance(self.oracle, SimulatedOracle):
            return [NO_ORACLE]
        return [f"The pool ran out after round {self.ran_out - 1}."] if self.ran_out else []

    @property
    def config(self) -> dict[str, Any]:
        return self.chain.settings.stages[self.name]

    def rounds(self) -> Iterator[Round]:
        pool, model = self.chain.study.pool(), self.start
        given = pool["label"].where(pool["given"])
        for number in count():
            answers = self.oracle.answers(pool)
            asked = answers["round"] <= number
            labels = given.fillna(answers["label"].where(asked))
            done = pool["lesion"].isin(pool.loc[asked | pool["given"], "lesion"])
            parent = model if self.config["warm_start"] else self.start
            model = self.train(self.chain, parent, labels)
            yield Round(number, model, labels, pool.loc[done, "lesion"].nunique())
            if number >= self.oracle.rounds() and not self._ask(number + 1, model, pool[~done]):
                return
            if self.oracle.waiting(number + 1):
                self.waiting = number + 1
                return

    def train(self, chain: Chain, parent: Stage, labels: pd.Series) -> Stage:
        """The stage that learns these labels of the pool; `parent` if there are none."""
        study = chain.study
        pool = study.pool().assign(label=labels)
        pool = pool[~pool["group"].isin(study.held_out)]
        known = pool["label"].notna()
        if not known.any():
            return parent
        rows = {"labelled": chain.source_rows(self.config), "answered": pool[known]}
        aligns = self.config["kind"] == "rounds" and self.config.get("alignment") != "none"
        if study.source and aligns:
            rows["unlabelled"] = pool[~known].drop(columns="label")
        return chain.stage(self.name, parent, rows)

    def _ask(self, number: int, model: Stage, open_rows: pd.DataFrame) -> bool:
        config, study = self.config, self.chain.study
        if number > config["rounds"]:
            return False
        simulated = isinstance(self.oracle, SimulatedOracle)
        if simulated:
            open_rows = open_rows.dropna(subset="label")
        if open_rows.empty:
            self.ran_out = number
            return False
        tests = open_rows.iloc[:0] if simulated else self._test_queries()
        wanted = min(config["labels_per_round"] - len(tests), open_rows["lesion"].nunique())
        settings = {"kind": "query", "sampler": config["sampler"], "count": wanted}
        query = Stage(
            "query",
            settings | {"seed": [config["seed"], number]},
            study.preparation,
            model,
            {"candidates": open_rows.drop(columns="label")},
            trainer=self.chain.settings.keyed_trainer,
        )
        if not self.chain.need(query):
            self.unplanned = config["rounds"] - number + 1 if simulated else 0
            return False
        verify(folder := self.store.folder(query))
        lesions = json.loads((folder / QUERIES).read_text(encoding="utf-8"))
        chosen = open_rows[open_rows["lesion"].isin(lesions)].drop_duplicates("lesion")
        self.oracle.ask(number, pd.concat([chosen, tests]))
        return self.oracle.rounds() >= number

    def _test_queries(self) -> pd.DataFrame:
        """Lesions drawn at random from the test part, which give the clinic an unbiased score."""
        test = self.chain.study.part(self.chain.study.target, "test")
        done = test["label"].notna() | self.oracle.answers(test)["round"].notna()
        lesions = test[~test["lesion"].isin(test.loc[done, "lesion"])].drop_duplicates("lesion")
        chance = splits.draw(lesions["lesion"].tolist(), self.config["seed"], "test queries")
        size = self.config["labels_per_round"]
        wanted = min(round(size * self.config["test_share"]), size - 1)
        return lesions.iloc[np.argsort(chance)[:wanted]]
