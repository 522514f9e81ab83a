import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from lesionlab.tracking.result_run import ResultRun

SUPERVISED = [("finetune", None, 0, "home", "test"), ("finetune", None, 0, "home", "val")]


def score(metric, predictions):
    return pytest.approx(metric(predictions["label"], predictions["logit"]))


def test_the_headline_is_the_last_held_out_score_on_the_target(logged_job):
    _, run, predictions = logged_job
    assert run.summary["score/roc_auc"] == score(roc_auc_score, predictions[3])
    assert run.summary["first/roc_auc"] == score(roc_auc_score, predictions[1])
    assert run.summary["stages/aada/home/test/roc_auc"] == score(roc_auc_score, predictions[5])
    assert (run.summary["score/n"], run.summary["score/positives"]) == (40, 10)
    assert not [key for key in run.summary if "pool" in key]


def test_the_run_is_named_for_comparison_and_marked_synthetic(logged_job):
    _, run, _ = logged_job
    assert run.group == "synthetic dino_aada clue clinic test 01234567 10%"
    assert run.name == f"{run.group} seed 3"
    assert {"dino_aada", "synthetic", "label_fraction=0.1", "seed=3"} <= set(run.tags)
    assert run.config["aada"] == {"rounds": 1}


def test_rounds_are_a_curve_against_labels_asked_for(logged_job):
    _, run, predictions = logged_job
    assert run.curve("target_labels", "active/pr_auc") == [
        (0, score(average_precision_score, predictions[2])),
        (10, score(average_precision_score, predictions[3])),
    ]


def test_the_areas_under_the_curves_are_the_scores(logged_job):
    _, run, predictions = logged_job
    precisions = [y for _, y in run.curve("recall", "pr/precision")]
    assert sum(precisions[1:]) / 100 == score(average_precision_score, predictions[3])
    rates = [y for _, y in run.curve("false_positive_rate", "roc/true_positive_rate")]
    assert sum(rates) / 101 == pytest.approx(run.summary["score/roc_auc"], abs=0.01)


def test_only_seeds_share_a_group(tmp_path, make_job):
    def group(**changes):
        result, table, _ = make_job(tmp_path, SUPERVISED, **changes)
        return ResultRun(tmp_path, result, table).comparison()["group"]

    assert group(seed=0) == group(seed=1)
    assert len({group(), group(label_fraction=0.01), group(recipe="other")}) == 3


@pytest.mark.parametrize(
    "changes", [{"scored": SUPERVISED}, {"scored": []}, {"scored": SUPERVISED, "labels": [0] * 5}]
)
def test_every_job_has_the_same_headline_keys(tmp_path, make_job, logged_job, changes):
    def headline(summary):
        return {key for key in summary if key.startswith(("score/", "first/"))}

    result, table, _ = make_job(tmp_path, target=None, **changes)
    summary = ResultRun(tmp_path, result, table).summary()
    assert headline(summary) == headline(logged_job[1].summary)


def test_one_class_has_counts_but_no_area_and_no_curve(tmp_path, make_job):
    result, table, _ = make_job(tmp_path, SUPERVISED, labels=[0] * 5)
    run = ResultRun(tmp_path, result, table)
    assert (run.summary()["score/roc_auc"], run.summary()["score/positives"]) == (None, 0)
    assert set().union(*run.history()) == {"label_fraction", "efficiency/accuracy"}
