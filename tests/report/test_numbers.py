"""What is averaged, paired and named, checked against scikit-learn on the prediction files."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score

from lesionlab.report import build, diagnostics
from lesionlab.results.table import results_table


@pytest.fixture
def report(runs, tmp_path, monkeypatch):
    monkeypatch.setattr(build, "MOST_FIGURES", 0)

    def built(name, baseline=None):
        build.build_report(runs.folder, tmp_path / "out", baseline)
        return pd.read_csv(tmp_path / "out" / f"{name}.csv")

    return built


def auc(table):
    return roc_auc_score(table.label, table.logit)


def test_a_jobs_table_and_the_report_give_scikit_learns_scores(runs, report):
    job = runs.finetune("tf")
    own, images = results_table(runs.folder, job), runs.predictions(job)
    assert list(own.split) == ["val", "test"]
    for row in (own.iloc[1], report("results").squeeze()):
        assert (row.n, row.positives, row.split) == (80, images.label.sum(), "test")
        assert row.roc_auc == pytest.approx(auc(images))
        assert row.pr_auc == pytest.approx(average_precision_score(images.label, images.logit))
        assert row.roc_auc_low == pytest.approx(own.roc_auc_low[1])
    assert list(report("validation").split) == ["val"]


def test_seeds_are_averaged_and_an_undefined_one_is_not(runs, report):
    scores = [auc(runs.predictions(runs.finetune("tf", seed))) for seed in range(3)]
    runs.finetune("tf", split_seed=1, scores={"prevalence": 0})
    row = report("summary").squeeze()
    assert (row.runs, row.runs_with_both_classes) == (4, 3)
    assert (row.roc_auc, row.roc_auc_sd) == pytest.approx((np.mean(scores), np.std(scores, ddof=1)))


def test_one_file_is_one_run_but_pairs_with_every_seed_that_used_it(runs, report):
    for seed in range(3):
        runs.finetune("tf", seed, scores={"seed": 0})
        runs.finetune("tf_jigsaw", seed)
    assert dict(report("summary")[["method", "runs"]].values) == {"tf": 1, "tf_jigsaw": 3}
    assert len(report("results")) == 4
    assert report("comparisons").runs.item() == 3


def test_raising_the_rounds_counts_earlier_ones_once_and_keeps_round_zero(runs, report):
    for rounds in (1, 2):
        runs.adapt("dino_aada", "BA", sampler="aada", rounds=rounds)
    rows = report("results")
    assert list(rows.stage) == ["classifier", "dann", "aada", "aada", "aada"]
    assert list(rows.target_labels[2:]) == [0, 10, 20]


def test_recipes_of_one_experiment_are_kept_apart_and_named_by_what_differs(runs, report):
    for recipe, lr in (("a", 0.1), ("b", 0.2), ("new code", 0.2)):
        config = {"seed": len(recipe), "finetune": {"lr": lr, "epochs": 3}}
        runs.finetune("tf", recipe=recipe, config=config)
    runs.finetune("jigsaw", backbone="resnet18", augment=True)
    rows = report("summary")
    assert set(rows.runs) == {1}
    assert set(rows.method) == {
        "jigsaw (backbone=resnet18, augment)",
        "tf (finetune.lr=0.1)",
        *(
            f"tf (finetune.lr=0.2, recipe {r[:8]})"
            for r in rows.recipe[rows.method.str.contains("0.2")]
        ),
    }
    assert rows.method.nunique() == 4


def test_a_probe_keeps_its_name_whether_or_not_a_later_stage_augments(runs, report):
    config = {"classifier": {"kind": "probe"}}
    for fraction, stages in ((0.1, ["classifier"]), (1.0, ["classifier", "finetune"])):
        scored = [runs.evaluation(x, recipe=x, labels=int(2000 * fraction)) for x in stages]
        tuned = "finetune" in stages
        runs.job("recommended", scored, label_fraction=fraction, augment=tuned, config=config)
    assert set(report("summary").method) == {"recommended / classifier", "recommended (augment)"}


def test_pairs_share_their_seeds_and_images(runs, report):
    gaps = []
    for split_seed in (0, 1):
        theirs = runs.predictions(runs.finetune("tf", split_seed=split_seed))
        job = runs.finetune("tf_jigsaw", split_seed=split_seed, scores={"left_out": 10})
        gaps.append(auc(runs.predictions(job)) - auc(theirs[10:]))
    runs.finetune("tf_jigsaw", seed=7)
    row = report("comparisons").squeeze()
    assert (row.method, row.baseline, row.runs, row.n) == ("tf_jigsaw", "tf", 2, 70)
    assert row.roc_auc == pytest.approx(np.mean(gaps))
    assert row.roc_auc_low < row.roc_auc < row.roc_auc_high


def test_each_stage_has_its_own_default_baseline(runs, report):
    runs.adapt("sl_probe", "BA")
    for sampler in ("aada", "random"):
        runs.adapt(f"dino_{sampler}", "BA", sampler=sampler, rounds=1)
    rows = report("comparisons").query("experiment == 'dino_aada'")
    assert dict(rows[["stage", "baseline"]].values) == {
        "classifier": "sl_probe / classifier",
        "dann": "dino_aada / classifier",
        "aada": "dino_random / random queries",
    }
    assert set(report("comparisons", "sl_probe").baseline) == {"sl_probe / classifier"}


def test_ensembles_average_probabilities_over_seeds_and_over_methods(runs, report):
    tables = [runs.predictions(runs.finetune(e, s)) for e in ("tf", "jigsaw") for s in (0, 1)]
    rows = report("ensembles").set_index("method")
    for name, members in (("tf", tables[:2]), ("tf + jigsaw", tables)):
        mean, labels = np.mean([expit(t.logit) for t in members], axis=0), tables[0].label
        assert rows.models[name] == len(members)
        assert rows.roc_auc[name] == pytest.approx(roc_auc_score(labels, mean))
        assert rows.accuracy[name] == pytest.approx(((mean > 0.5) == labels).mean())


def test_confusion_and_subgroups(runs, report):
    images = runs.predictions(runs.finetune("tf"))
    tn, fp, fn, tp = confusion_matrix(images.label, images.logit > 0).ravel()
    row = report("confusion").squeeze()
    assert (row.true_negatives, row.false_positives, row.false_negatives) == (tn, fp, fn)
    assert (row.sensitivity, row.specificity) == pytest.approx((tp / (tp + fn), tn / (tn + fp)))
    groups = report("subgroups").set_index("subgroup")
    assert groups.roc_auc["male"] == pytest.approx(auc(images[images.sex == "male"]))
    assert groups.n["40-54"] == images.age.isin([40, 50]).sum()
    assert groups.n[groups.by == "site"].sum() == images.site.notna().sum()


def test_curves_enclose_their_areas_and_calibration_adds_up(runs):
    images = runs.predictions(runs.finetune("tf", scores={"n": 600}))
    lines = diagnostics.curves([images])
    assert np.trapezoid(lines.sensitivity, diagnostics.GRID) == pytest.approx(
        auc(images), abs=0.005
    )
    expected = average_precision_score(images.label, images.logit)
    assert lines.precision[1:].mean() == pytest.approx(expected, abs=0.005)
    means = expit(images.logit).mean(), images.label.mean()
    assert lines.calibration[:, :2].mean(axis=0) == pytest.approx(means)


def test_published_figures_stand_beside_the_papers_own_settings(runs, report):
    full = {"scores": {"n": 600}}
    runs.finetune("tf_rotation", label_fraction=0.01, overrides=["seed=0", "trainer=gpu"], **full)
    for experiment in ("tf", "tf_jigsaw", "tf_rotation"):
        runs.finetune(experiment, augment=True, **full)
    rows = report("summary")
    assert list(rows.paper_roc_auc) == [0.755, 0.825, 0.835, 0.842]
    assert list(rows.paper_accuracy.isna()) == [True, False, False, False]
    assert list(rows.note.notna()) == [True, False, False, False]
    assert report("ensembles").paper_roc_auc.item() == 0.856


@pytest.mark.parametrize(
    "change",
    [
        {"budget": "quick"},
        {"crop": "center"},
        {"data": "table"},
        {"backbone": "resnet18.a1_in1k"},
        {"pretext": "dino"},
        {"overrides": ["finetune.epochs=3"]},
        {"overrides": ["+trainer.limit_train_batches=1"]},
        {"scores": {"n": 600, "left_out": 312}},
    ],
)
def test_published_figures_stand_beside_nothing_else(runs, report, change):
    runs.finetune("tf", **{"scores": {"n": 600}} | change)
    assert "paper_table" not in report("summary")
