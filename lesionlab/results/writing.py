"""Turning a finished plan into a job's result folder."""

import os
from contextlib import suppress
from pathlib import Path

import pandas as pd
from filelock import FileLock

from datamodules.atomic import replacing
from datamodules.spreadsheet import write_csv
from lesionlab.config.source_code import code_digest
from lesionlab.model_files import PREDICTIONS, RECORD, read_json
from lesionlab.planning.plan import Plan, Scoring
from lesionlab.planning.stage import digest
from lesionlab.planning.start import backbone_name
from lesionlab.results.records import RESULT, TEST_SPLITS, Evaluation, Result, read_predictions
from lesionlab.results.table import results_table
from lesionlab.store import Store, verify

TABLE = "results.csv"


def result_folder(plan: Plan, store: Store) -> Path:
    settings = plan.chain.settings
    asked = [settings[key] for key in ("seed", "pretext_seed", "split_seed", "label_fraction")]
    scored = [(x.model.name, x.recipe, x.stage.key) for x in plan.scorings]
    last = [model.stage.key for model in plan.models[-1:]]
    key = digest(
        asked, settings["budget"]["name"], scored, last, code_digest(["lesionlab.results.table"])
    )
    return store.root / "results" / f"{str(settings['name']).replace('/', '-')}-{key}"


def write_result(plan: Plan, store: Store) -> tuple[Result, pd.DataFrame] | None:
    """The job's result and its table; None if an earlier job has written the same."""
    folder = result_folder(plan, store)
    if folder.exists():
        with suppress(OSError):  # someone else's runs can still be looked at
            os.utime(folder)  # it is the newest again, which `export` goes by
        return None
    with FileLock(store.root / "locks" / folder.name):
        if folder.exists():
            return None
        for scoring in plan.scorings:
            verify(store.folder(scoring.stage))
        result = _result(plan, store)
        table = results_table(store.root, result)
        last = [x for x in plan.scorings if x.model is plan.models[-1] and x.split in TEST_SPLITS]
        with replacing(folder) as draft:
            draft.mkdir()
            (draft / RESULT).write_text(result.to_json(), encoding="utf-8")
            write_csv(table, draft / TABLE)
            if last:
                files = [store.folder(scoring.stage) / PREDICTIONS for scoring in last]
                write_csv(
                    pd.concat(map(read_predictions, files)).astype({"label": int}),
                    draft / PREDICTIONS,
                )
    return result, table


def _result(plan: Plan, store: Store) -> Result:
    settings, study = plan.chain.settings, plan.study
    last = plan.models[-1].stage
    lineage = read_json(store.folder(last) / RECORD)["lineage"]
    datasets = {*study.rows["dataset"].unique(), *(x for step in lineage for x in step["datasets"])}
    notes = [
        f"{stage.name}: {note}."
        for stage in reversed(list(last.ancestry()))
        for note in read_json(store.folder(stage) / RECORD)["notes"]
    ]
    chosen = {
        key: settings[key] and settings[key]["_target_"].rpartition(".")[2]
        for key in ("pretext", "probe", "sampler")
    }
    return Result(
        experiment=str(settings["name"]),
        data=settings["data"]["name"],
        synthetic="synthetic" in datasets,
        budget=settings["budget"]["name"],
        backbone=backbone_name(settings),
        protocol=settings["protocol"],
        crop=study.preparation.crop,
        source=study.source,
        target=study.target if settings.adapts else None,
        pretext=settings["pretext"] and settings["pretext"].get("task", chosen["pretext"].lower()),
        probe=chosen["probe"],
        sampler=chosen["sampler"] if plan.loop else None,
        augment=any(stage.settings.get("augment") for stage in last.ancestry()),
        label_fraction=float(settings["label_fraction"]),
        seed=settings["seed"],
        pretext_seed=settings["pretext_seed"],
        split_seed=settings["split_seed"],
        overrides=settings.overrides,
        config=settings.config,
        coverage=study.coverage,
        notes=list(dict.fromkeys([*study.notes, *notes, *plan.notes])),
        evaluations=[_evaluation(scoring, store) for scoring in plan.scorings],
        model=str(store.folder(last).relative_to(store.root)),
    )


def _evaluation(scoring: Scoring, store: Store) -> Evaluation:
    model, file = scoring.model, store.folder(scoring.stage) / PREDICTIONS
    rows = pd.concat(scoring.stage.rows.values())
    offered = (rows[rows["given"]] if scoring.stage.others else rows)["id"].nunique()
    taught = (len(x.rows["labelled"]) for x in model.stage.ancestry() if "labelled" in x.rows)
    return Evaluation(
        stage=model.name,
        round=model.round.number if model.round else None,
        labels=next(taught, 0),
        target_labels=model.round.lesions if model.round else 0,
        domain=scoring.domain,
        split=scoring.split,
        left_out=offered - len(read_predictions(file)),
        recipe=scoring.recipe,
        model=str(store.folder(model.stage).relative_to(store.root)),
        predictions=str(file.relative_to(store.root)),
    )
