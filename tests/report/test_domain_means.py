"""The table of target domains that docs/results.md rests on."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from benchmarks.accuracy import domains


def test_domains_weigh_alike_and_a_spent_pool_counts_with_its_last_round(runs, tmp_path):
    expected = {}
    for sampler in ("random", "entropy"):
        for target, rounds, n in (("HA", 4, 200), ("HLH", 2, 60)):
            precisions = []
            for split_seed in (0, 1):
                scores = {"split_seed": split_seed, "n": n}
                job = runs.adapt(
                    "dino_aada", target, 0, sampler, rounds, scores, split_seed=split_seed
                )
                at_30 = [x for x in job.evaluations if x.split == "test" and x.target_labels <= 30]
                table = pd.read_csv(runs.folder / at_30[-1].predictions)
                precisions.append(average_precision_score(table.label, table.logit))
            expected[sampler, target] = np.mean(precisions)
        expected[sampler, "mean"] = (expected[sampler, "HA"] + expected[sampler, "HLH"]) / 2

    domains.main(runs.folder, tmp_path / "out.csv", against="dino_aada / random queries")

    rows = pd.read_csv(tmp_path / "out.csv").query("target_labels == 30")
    rows = rows.set_index(["method", "domain"])
    assert len(rows) == len(expected)
    for (sampler, domain), precision in expected.items():
        row = rows.loc[f"dino_aada / {sampler} queries", domain]
        assert row.pr_auc == pytest.approx(precision, abs=1e-4)
        assert row.pr_auc_low < precision < row.pr_auc_high
        assert row.gain_pr_auc == pytest.approx(precision - expected["random", domain], abs=1e-4)
