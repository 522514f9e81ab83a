"""The figures in "Self-Supervised Learning to Increase the Performance of Skin Lesion
Classification" (Tables 1-5 and 9), and when ours may stand beside them."""

import re
from collections.abc import Sequence

from lesionlab.report.series import Job, Series
from lightning_modules.components.metrics import METRICS

_TEST_IMAGES = 600
_PRETEXTS = {"scratch": "none", "tf": "none", "jigsaw": "jigsaw", "rotation": "rotation"}
# Keys that pick one of the paper's runs or say where it happens. Any other may change the recipe.
_HARMLESS = re.compile(
    r"experiment|sweep|data|data\.(root|crop)|backbone|budget|protocol|pretext|probe|augment"
    r"|label_fraction|(pretext_|split_)?seed|(runs|cache)_dir|checkpoint_seconds|dry_run"
    r"|compile"
    r"|(logger|hydra)\b.*|.*workers"
    r"|trainer|trainer\.(devices|num_nodes|accelerator|enable_progress_bar)"
)

# (label fraction, augment, probe): the table, and each experiment's ROC AUC, PR AUC and accuracy.
# Tables 3 and 4 print the same accuracies, a copying error, so neither's are shown.
_TABLES: dict[tuple[float, bool, str | None], tuple[int, dict[str, tuple[float, ...]]]] = {
    (1.0, False, None): (1, {
        "scratch": (0.598, 0.257, 0.7967), "tf": (0.791, 0.525, 0.8303),
        "tf_jigsaw": (0.830, 0.595, 0.8447), "jigsaw": (0.664, 0.321, 0.7980),
        "tf_rotation": (0.826, 0.591, 0.8400), "rotation": (0.732, 0.370, 0.8030),
    }),
    (1.0, False, "knn"): (2, {
        "scratch": (0.582, 0.244, 0.785), "tf": (0.700, 0.388, 0.778),
        "tf_jigsaw": (0.680, 0.420, 0.808), "jigsaw": (0.600, 0.243, 0.752),
        "tf_rotation": (0.761, 0.482, 0.815), "rotation": (0.676, 0.314, 0.768),
    }),
    (1.0, False, "sigmoid"): (2, {
        "scratch": (0.597, 0.247, 0.778), "tf": (0.748, 0.434, 0.793),
        "tf_jigsaw": (0.758, 0.446, 0.800), "jigsaw": (0.678, 0.318, 0.765),
        "tf_rotation": (0.797, 0.552, 0.820), "rotation": (0.704, 0.359, 0.792),
    }),
    (1.0, False, "forest"): (2, {
        "scratch": (0.572, 0.243, 0.801), "tf": (0.727, 0.368, 0.803),
        "tf_jigsaw": (0.708, 0.390, 0.812), "jigsaw": (0.682, 0.320, 0.789),
        "tf_rotation": (0.748, 0.451, 0.815), "rotation": (0.680, 0.331, 0.803),
    }),
    (1.0, False, "svm"): (2, {
        "scratch": (0.599, 0.260, 0.805), "tf": (0.796, 0.461, 0.815),
        "tf_jigsaw": (0.776, 0.489, 0.829), "jigsaw": (0.675, 0.313, 0.801),
        "tf_rotation": (0.814, 0.581, 0.851), "rotation": (0.740, 0.391, 0.800),
    }),
    (0.01, False, None): (3, {
        "scratch": (0.555, 0.230), "tf": (0.519, 0.201),
        "tf_jigsaw": (0.666, 0.327), "jigsaw": (0.599, 0.252),
        "tf_rotation": (0.755, 0.395), "rotation": (0.658, 0.310),
    }),
    (0.1, False, None): (4, {
        "scratch": (0.493, 0.201), "tf": (0.734, 0.405),
        "tf_jigsaw": (0.753, 0.416), "jigsaw": (0.638, 0.265),
        "tf_rotation": (0.780, 0.458), "rotation": (0.698, 0.361),
    }),
    (1.0, True, None): (5, {
        "tf": (0.825, 0.587, 0.8410),
        "tf_jigsaw": (0.835, 0.607, 0.8333),
        "tf_rotation": (0.842, 0.613, 0.8517),
    }),
}  # fmt: skip
_ENSEMBLE = {"paper_table": 9, "paper_roc_auc": 0.856, "paper_accuracy": 0.8616}


def published(series: Series, images: float) -> dict[str, float]:
    """The `paper_*` columns for a series scored on so many images, or none."""
    stage, result = series.evaluation.stage, series.result
    probe = result.probe if stage == "probe" else None
    table, rows = _TABLES.get((series.cell.label_fraction, result.augment, probe), (0, {}))
    if (
        result.experiment not in rows
        or stage not in ("finetune", "probe")
        or (series.cell.split, images) != ("test", _TEST_IMAGES)
        or not any(map(_follows_the_paper, series.jobs))
    ):
        return {}
    figures = zip(METRICS, rows[result.experiment], strict=False)
    return {"paper_table": table} | {f"paper_{name}": value for name, value in figures}


def published_ensemble(members: Sequence[Series], images: float) -> dict[str, float]:
    """Table 9 averages the three methods of Table 5."""
    tables = [published(member, images).get("paper_table") for member in members]
    experiments = {member.result.experiment for member in members}
    return _ENSEMBLE if tables == [5, 5, 5] and len(experiments) == 3 else {}


def _follows_the_paper(job: Job) -> bool:
    result = job.result
    return (
        (result.data, result.budget, result.crop) == ("isic2017", "paper", "mask")
        and (result.backbone, result.protocol) == ("resnet50.tv_in1k", "inductive")
        and not result.synthetic
        and (result.pretext or "none") == _PRETEXTS[result.experiment.removeprefix("tf_")]
        and all(_HARMLESS.fullmatch(key) for key in job.typed)
    )
