"""How a job runs its stages. None of this changes a result."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lesionlab.tracking.wandb_runs import Tracker


@dataclass(frozen=True)
class Options:
    runs_dir: Path
    config: dict[str, Any]  # the whole job's

    @property
    def trainer(self) -> dict[str, Any]:
        return dict(self.config["trainer"])

    @property
    def checkpoint_seconds(self) -> float:
        return float(self.config["checkpoint_seconds"])

    def tracker(self) -> "Tracker | None":
        logger = self.config["logger"]
        if logger["name"] != "wandb":
            return None
        from lesionlab.tracking.wandb_runs import Tracker

        tags = [logger["tags"]] if isinstance(logger["tags"], str) else logger["tags"]
        tags = [*tags, "synthetic"] if self.config["data"]["name"] == "synthetic" else tags
        return Tracker(self.runs_dir, logger["project"], logger["entity"], logger["mode"], tags)
