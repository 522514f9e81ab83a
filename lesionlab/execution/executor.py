"""Makes sure that a stage is finished, by reusing, resuming or running it."""

import time
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from datamodules.images import Preparation
from lesionlab import caches, console
from lesionlab.config.kinds import KINDS, own_settings
from lesionlab.config.source_code import code_digest, targets
from lesionlab.execution.options import Options
from lesionlab.execution.spreading import run_stage
from lesionlab.lineage import USES, record_seen
from lesionlab.model_files import MODEL, RECORD, read_json, write_json
from lesionlab.planning.stage import SCORING, Stage, runner
from lesionlab.stages.work import Work
from lesionlab.store import OUTPUT, Store, checksums, verify, verify_model

LIBRARIES = ("lesionlab", "torch", "pytorch-lightning", "timm", "scikit-learn", "pillow", "numpy")


class Executor:
    def __init__(self, store: Store, options: Options, cache_dir: Path) -> None:
        self.store, self.options, self.cache_dir = store, options, cache_dir
        self._verify = cache(verify)

    def prepare(self, preparation: Preparation, rows: pd.DataFrame) -> None:
        """Name any broken image before training starts, and load the code that was hashed."""
        kinds = [*KINDS, *SCORING, "backbone", "init", "features", "query"]
        modules = [
            *map(runner, kinds),
            *targets([self.options.config.get(x) for x in self.options.config["stages"]]),
        ]
        code_digest(modules)
        for module in modules:
            import_module(module)
        caches.announced(self.cache_dir, preparation, rows).images(rows, console.track)

    def __call__(self, stage: Stage) -> bool:
        if self.store.status(stage) == "reused":
            return True
        for model in filter(None, (stage.parent, *stage.others)):
            for earlier in model.ancestry():  # any of them may hold the backbone's weights
                self._verify(self.store.folder(earlier))
        if stage.kind == "init":  # or its copy would get checksums that vouch for the damage
            verify_model(Path(stage.unkeyed["folder"]))
        waiting = f"  waiting for another job that is running {stage.name}"
        with self.store.claim(stage, lambda: console.say(waiting)) as workshop:
            if workshop:
                started, work = time.monotonic(), self._work(stage, workshop)
                outcome = run_stage(stage, work, self.options)
                outcome["seconds"] = round(time.monotonic() - started, 2)
                _record(stage, work, outcome)
                if stage.steps and (outcome["seconds"] > console.QUIET_SECONDS or outcome["notes"]):
                    done = f"  {stage.name} took {console.duration(outcome['seconds'])}"
                    console.say("; ".join([done, *outcome["notes"]]))
        return True

    def _work(self, stage: Stage, workshop: Path) -> Work:
        own = own_settings(stage.kind) | {"_target_"} if stage.kind in KINDS else stage.settings
        return Work(
            name=stage.name,
            key=stage.key,
            settings=stage.settings,
            arguments=[key for key in stage.settings if key not in own],
            on_features=stage.reads_features,
            rows=stage.rows,
            unkeyed=stage.unkeyed,
            unkeyed_rows=stage.unkeyed_rows,
            preparation=stage.preparation,
            inputs=[self.store.folder(x) for x in (stage.parent, *stage.others) if x],
            output=workshop / OUTPUT,
            image_cache=caches.images(self.cache_dir),
            feature_cache=caches.features(self.cache_dir),
            weight_cache=self.cache_dir / "weights",
        )


def _record(stage: Stage, work: Work, outcome: dict[str, Any]) -> None:
    """Write `stage.json` and, for a model, what it and its ancestors trained on."""
    parent = (
        work.parent if work.inputs else work.unkeyed.get("folder") and Path(work.unkeyed["folder"])
    )
    trained = {role: rows for role, rows in stage.rows.items() if role in USES}
    summary = {
        "name": stage.name,
        "kind": stage.kind,
        "key": stage.key,
        "settings": stage.settings,
        "images": {role: rows["domain"].value_counts().to_dict() for role, rows in trained.items()},
        "datasets": sorted(
            {name for rows in trained.values() for name in rows["dataset"].unique()}
        ),
    }
    record = summary | outcome | {"code": stage.code, "libraries": _libraries()}
    if (work.output / MODEL).exists():
        record_seen(work.output, parent, trained)
        record["lineage"] = [*(read_json(parent / RECORD)["lineage"] if parent else []), summary]
    write_json(work.output / RECORD, record | {"checksums": checksums(work.output)})


@cache
def _libraries() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}
