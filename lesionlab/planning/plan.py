"""A whole job: its chain, its rounds, and what is scored."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain as joined

import pandas as pd

from datamodules import splits
from datamodules.errors import UserError
from lesionlab.campaign.store import Campaign
from lesionlab.config.settings import Settings
from lesionlab.planning.chain import Chain, Need
from lesionlab.planning.oracles import SimulatedOracle
from lesionlab.planning.rounds import Loop, Round
from lesionlab.planning.stage import Stage, digest
from lesionlab.planning.study import Study
from lesionlab.results.records import ONE_CLASS, TEST_SPLITS
from lesionlab.store import Store


@dataclass(frozen=True)
class Model:
    """A stage with a head, under the name and recipe that results give it."""

    stage: Stage
    name: str
    recipe: str
    round: Round | None = None


@dataclass(frozen=True)
class Scoring:
    model: Model
    domain: str
    split: str
    stage: Stage
    recipe: str


class Plan:
    """Hands `need` every stage of a job, parents first.

    The same walk makes the plan and runs it, so the two cannot differ. Scoring comes last: a
    person's next queries should not wait for it.
    """

    def __init__(
        self, settings: Settings, study: Study, campaign: Campaign | None, store: Store, need: Need
    ) -> None:
        self.chain, self.study, self.campaign = Chain(settings, study, need), study, campaign
        _require_source(settings, study)
        self.splits, self.notes = settings["score"], list[str]()
        stages = list(self.chain.stages())
        self.models = [Model(x, x.name, x.recipe) for x in stages if x.has_head]
        self.loop = None
        if settings.asks:
            name, oracle = list(settings.stages)[-1], campaign or SimulatedOracle()
            self.loop = Loop(self.chain, name, stages[-1], oracle, store)
            recipe = self.chain.recipe(name, stages[-1])
            rounds = [x for x in self.loop.rounds() if x.model.has_head]
            self.models += [Model(x.model, name, recipe, x) for x in rounds]
        self.scorings = list(joined.from_iterable(map(self._scorings, self.models)))
        for scoring in self.scorings:
            need(scoring.stage)
        self.notes += self._remarks(stages)

    def _remarks(self, stages: list[Stage]) -> Iterator[str]:
        """What a reader of the results might wrongly take for granted."""
        study = self.study
        tested = {x.domain for x in self.scorings if x.split in TEST_SPLITS}
        unscored = [x for x in (study.source, *study.scored) if x and x not in tested]
        if "test" in self.splits and unscored:
            yield f"Not scored, for want of test labels: {', '.join(unscored)}."
        ran = {stage.name for stage in stages}
        for name, config in self.chain.settings.stages.items():
            if name not in ran and (least := config.get("min_labels")):
                yield f"{name} is skipped: it needs {least:,} training labels ({name}.min_labels)."
        if stages[0].has_head and any(stage.kind == "pretext" for stage in stages):
            yield "The pretext changes the backbone, so the classifier of init= is dropped."
        if self.loop and study.source is None:
            yield "There is no source, so only the target's labels are learnt."
            taught = self.models[-1].stage.rows.get("answered") if self.models else None
            if taught is not None and taught["label"].nunique() < 2:
                yield ONE_CLASS
        yield from self.loop.notes if self.loop else ()

    def _scorings(self, model: Model) -> list[Scoring]:
        study, last = self.study, model is self.models[-1]
        wanted: list[tuple[str | None, str, pd.DataFrame]] = []
        if last or model.round is None:
            wanted += [(study.source, x, study.part(study.source, x)) for x in ("val", "test")]
        for domain in study.scored:
            test = study.part(domain, "test", *(["pool"] if study.transductive else []))
            if self.campaign:
                test = test.assign(label=test["label"].fillna(self.campaign.answers(test)["label"]))
            wanted += [(domain, "pool", study.part(domain, "pool")), (domain, "test", test)]
        found = [
            self._scoring(model, domain, split, rows.dropna(subset="label"))
            for domain, split, rows in wanted
            if domain and split in self.splits and rows["label"].notna().any()
        ]
        return found + self._cross_validation(model, last)

    def _cross_validation(self, model: Model, last: bool) -> list[Scoring]:
        study, data = self.study, self.chain.settings["data"]
        domain = study.cross_validated
        if model.round and (self.campaign or study.pool()["given"].any()):
            domain = study.target  # however many its labels, a clinic's threshold needs them
        if domain is None or not (last or model.round is None):
            return []
        if model.round:
            rows = study.pool().assign(label=model.round.labels).dropna(subset="label")
        else:
            rows = study.part(domain, "train", "pool").dropna(subset="label")
        if rows.empty:
            return []
        read = (part["group"] for x in model.stage.ancestry() for part in x.rows.values())
        if not model.round and not any(groups.isin(rows["group"]).any() for groups in read):
            return [self._scoring(model, domain, "cv", rows)]
        folds = splits.folds(
            rows, data["folds"], data["repeats"], self.chain.settings["split_seed"]
        )
        if not folds:
            self.notes.append("Cross-validation needs two lesions of each class, so there is none.")
            return []
        taught = [x.rows["labelled"] for x in model.stage.ancestry() if "labelled" in x.rows]
        if any(x["label"][~x["group"].isin(out)].nunique() < 2 for x in taught for out in folds):
            self.notes.append(
                "There is no cross-validation, as a fold would train on one class. "
                "Raise label_fraction."
            )
            return []
        others = tuple(self._fold(model, groups) for groups in folds)
        held = {str(at): rows[rows["group"].isin(groups)] for at, groups in enumerate(folds)}
        scoring = self._scoring(model, domain, "cv", rows)
        settings = scoring.stage.settings | {"kind": "cross_validation"}
        stage = replace(scoring.stage, settings=settings, rows=held, others=others)
        return [replace(scoring, stage=stage)]

    def _fold(self, model: Model, groups: frozenset[str]) -> Stage:
        """The model made again without these groups. Rounds are learnt all at once."""
        chain = replace(self.chain, study=self.study.holding_out(groups))
        stages = {stage.name: stage for stage in chain.stages()}
        if self.loop and model.round:
            return self.loop.train(chain, list(stages.values())[-1], model.round.labels)
        return stages[model.name]

    def _scoring(self, model: Model, domain: str, split: str, rows: pd.DataFrame) -> Scoring:
        study = self.study
        # Images seen without labels may be scored only where that is the stated protocol.
        seen = ["labelled"] if study.transductive or split == "pool" else ["labelled", "unlabelled"]
        leave_out = seen if split == "val" else [*seen, "validation"]
        settings = {"kind": "score", "split": split, "leave_out": leave_out}
        stage = Stage("score", settings, study.preparation, model.stage, {"scored": rows})
        recipe = digest(model.recipe, study.fingerprint(domain), settings, stage.code)
        return Scoring(model, domain, split, stage, recipe)


def _require_source(settings: Settings, study: Study) -> None:
    if study.source is None and not settings.asks:
        raise UserError(
            f"{settings['name']} needs a source to adapt from. Set source= to another domain, "
            "or use +experiment=adapt, which can start without one."
        )
    if study.source is None and settings["label_fraction"] < 1:
        raise UserError("label_fraction is a share of the source's labels, and there is no source.")
