"""A W&B workspace that compares the jobs of a project."""

from dataclasses import dataclass
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from omegaconf import OmegaConf

from datamodules.errors import UserError
from lesionlab.report.wording import METRIC_NAMES
from lesionlab.tracking.result_run import AXES
from lesionlab.tracking.wandb_runs import COMPARE, STEP, choose_mode, logged_in, user_settings

if TYPE_CHECKING:
    from wandb_workspaces.workspaces import Workspace

GROUP, METHOD = f"{COMPARE}.group", f"{COMPARE}.method"
MOST_SHOWN = 100  # runs or groups in a panel; W&B's 10 would hide most of a sweep


@dataclass(frozen=True)
class Panel:
    """Lines of `keys` against `x`, or without an `x`, bars of their summary values."""

    title: str
    keys: tuple[str, ...]
    x: str | None = None
    group_by: str | None = GROUP  # a config key; a group is drawn as its mean and spread


SECTIONS = {
    "Method by label fraction": [
        Panel(f"{title}, mean over seeds", (f"score/{name}",))
        for name, title in METRIC_NAMES.items()
    ],
    "Label efficiency": [
        Panel(f"{title} by label fraction", (f"efficiency/{name}",), AXES["efficiency/*"], METHOD)
        for name, title in METRIC_NAMES.items()
    ],
    "Domain by stage": [
        Panel("ROC AUC of the first and last stage", ("first/roc_auc", "score/roc_auc")),
        Panel(
            "PR AUC of the first and last stage, and prevalence",
            ("first/pr_auc", "score/pr_auc", "score/prevalence"),
        ),
        Panel("Images and positives scored", ("score/n", "score/positives")),
    ],
    "Active learning": [
        Panel(f"{METRIC_NAMES[name]} by labels asked for", (f"active/{name}",), AXES["active/*"])
        for name in ("pr_auc", "roc_auc")
    ],
    "Curves": [
        Panel("ROC curve", ("roc/true_positive_rate",), AXES["roc/*"]),
        Panel("PR curve", ("pr/precision",), AXES["pr/*"]),
    ],
    "Training": [
        Panel(title, keys, STEP, group_by=None)
        for title, keys in {
            "Loss": ("train/loss", "val/loss"),
            **{f"{title} on validation": (f"val/{name}",) for name, title in METRIC_NAMES.items()},
            "ROC AUC of the probe during pretraining": ("probe/roc_auc",),
            "Domain loss": ("train/domain_loss",),
            "Images a second": ("train/images_per_s",),
        }.items()
    ],
}


def build_workspace(entity: str, project: str) -> "Workspace":
    """The workspace, unsaved. Needs no server."""
    user_settings()  # turns error reporting off before wandb is imported
    import wandb_workspaces.reports.v2.interface as reports
    import wandb_workspaces.workspaces as workspaces

    def plot(panel: Panel) -> Any:
        shared: dict[str, Any] = {"title": panel.title, "max_runs_to_show": MOST_SHOWN}
        if panel.group_by:
            shared["groupby"] = reports.Config(panel.group_by)
            shared |= {"groupby_aggfunc": "mean", "groupby_rangefunc": "stddev"}
        if panel.x:
            return reports.LinePlot(x=panel.x, y=[*panel.keys], **shared)
        return reports.BarPlot(metrics=[*panel.keys], max_bars_to_show=MOST_SHOWN, **shared)

    sections = [
        workspaces.Section(name=name, panels=[plot(panel) for panel in panels], is_open=True)
        for name, panels in SECTIONS.items()
    ]
    return workspaces.Workspace(entity=entity, project=project, name="lesionlab", sections=sections)


def publish(entity: str | None, project: str | None, dry_run: bool) -> str:
    """Save the workspace as a new view and give its URL, or with `dry_run` list its panels."""
    defaults = OmegaConf.create((files("conf") / "logger" / "wandb.yaml").read_text("utf-8"))
    entity = entity or defaults.entity or user_settings().entity
    workspace = build_workspace(entity or "", project or defaults.project)
    if dry_run:
        return _listing()
    if not logged_in():
        raise UserError("Not logged in to W&B. Run `wandb login`, or list the panels by --dry-run.")
    if choose_mode("auto") != "online":
        raise UserError("W&B is set not to connect. Unset WANDB_MODE, or run `wandb online`.")
    import wandb

    try:
        workspace.entity = entity or wandb.Api().default_entity or ""
        return str(workspace.save().url)  # type: ignore[no-untyped-call]
    except Exception as error:  # W&B's errors share no base class
        raise UserError(
            f"W&B did not save the dashboard: {error}. Check the connection, and that the "
            f"project '{workspace.project}' exists; the first online or synced run creates it."
        ) from error


def _listing() -> str:
    lines = []
    for name, panels in SECTIONS.items():
        lines += [name, *(f"  {panel.title}: {', '.join(panel.keys)}" for panel in panels)]
    return "\n".join(lines)
