"""One job from start to end: plan it, run what is missing, and give its results."""

import shlex
import sys
from pathlib import Path

import pandas as pd

from lesionlab import summaries
from lesionlab.campaign.store import Campaign
from lesionlab.config.settings import Settings
from lesionlab.console import say
from lesionlab.execution.options import Options
from lesionlab.model_files import describe
from lesionlab.planning.plan import Plan
from lesionlab.planning.stage import Stage
from lesionlab.planning.study import Study, study
from lesionlab.results.writing import result_folder, write_result
from lesionlab.store import Store


class Job:
    """Making one plans it. That, and reusing finished stages, imports neither torch nor wandb."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.store = settings, Store(settings.path("runs_dir"))
        self.options = Options(self.store.root, settings.config)
        self.campaign = None
        if settings["campaign"]:
            self.campaign = Campaign(settings.path("campaign"), create=True)
        init = describe(settings.path("init"))["preparation"] if settings["init"] else None
        self.study: Study = study(settings, self.campaign, init and init["crop"])
        self.stages: dict[str, Stage] = {}
        self.plan = Plan(settings, self.study, self.campaign, self.store, self._look)

    @property
    def unplanned(self) -> int:
        return self.plan.loop.unplanned if self.plan.loop else 0

    def run(self) -> Path | None:
        """Returns the result's folder, or None if there is no model yet."""
        summaries.show_study(self.settings, self.study)
        summaries.show_plan(self.stages.values(), self.store, self.unplanned)
        if self.settings["dry_run"]:
            return None
        if self.campaign:
            command = [sys.executable, "-m", "lesionlab", "run", *self.settings.overrides]
            self.campaign.remember_command(command, Path.cwd())
        try:
            self._execute()
            folder = self._finish()
        except BaseException as error:
            if tracker := self.options.tracker():
                tracker.failure(self.settings.config, f"{type(error).__name__}: {error}")
            raise
        self._hand_over()
        return folder

    def _look(self, stage: Stage) -> bool:
        self.stages.setdefault(stage.key, stage)
        return self.store.status(stage) == "reused"

    def _execute(self) -> None:
        missing = [x for x in self.stages.values() if self.store.status(x) != "reused"]
        if not missing and not self.unplanned:
            return
        from lesionlab.execution.executor import Executor

        executor = Executor(self.store, self.options, self.settings.path("cache_dir"))
        read = [rows for x in missing for rows in (*x.rows.values(), *x.unkeyed_rows.values())]
        if self.settings.adapts:
            read.append(self.study.part(self.study.target, "pool", "test"))
        rows = pd.concat([self.study.rows.iloc[:0], *read])
        executor.prepare(self.study.preparation, rows[~rows.index.duplicated()])
        self.plan = Plan(self.settings, self.study, self.campaign, self.store, executor)

    def _finish(self) -> Path | None:
        if not self.plan.models:
            for note in self.plan.notes:
                say(note)
            return None
        written, folder = write_result(self.plan, self.store), result_folder(self.plan, self.store)
        summaries.show_result(folder, self.study.notes)
        if written and (tracker := self.options.tracker()):
            tracker.result(*written)
            if advice := tracker.advice():
                say(advice)
        return folder

    def _hand_over(self) -> None:
        """Say what a campaign needs next."""
        if not (self.campaign and self.plan.loop):
            return
        from lesionlab.campaign.exchange import export_queries

        round, folder = self.plan.loop.waiting, shlex.quote(str(self.settings["campaign"]))
        if round is None:
            loop = self.plan.loop
            more = "Add images" if loop.ran_out else f"Raise {loop.name}.rounds"
            say(f"The campaign has no open queries. {more} for more.")
            return
        sheet = export_queries(self.campaign.folder)
        say(f"Round {round} is waiting for {self.campaign.waiting(round)} answers.", "bold")
        say(f"  In a browser:     lesionlab label {folder}")
        say(f"  In a spreadsheet: lesionlab label {folder} --answers {shlex.quote(str(sheet))}")
        say("Then repeat this command.")
