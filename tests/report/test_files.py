"""The report's page and files, and what it does with folders that are not as expected."""

import re
import subprocess
import sys

import pandas as pd
import pytest

from datamodules.errors import UserError
from lesionlab.report import build
from lesionlab.report.build import build_report

ODD_NAME = r"=_<b>50% & $\x{"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(build, "MOST_FIGURES", 0)


def test_every_figure_and_table_is_marked_and_names_stay_text(runs, out):
    marked = {"synthetic": True, "protocol": "transductive", "notes": ["<script>a note"]}
    runs.adapt("dino_aada", ODD_NAME, sampler="aada", rounds=1, **marked)
    runs.adapt("dino_aada", "benign", sampler="aada", rounds=1, scores={"prevalence": 0}, **marked)
    page = build_report(runs.folder, out).read_text()

    assert "&lt;script&gt;a note" in page
    assert "<b>" not in page
    assert all(source.startswith("data:") for source in re.findall(r'src="([^"]*)', page))
    for link in re.findall(r'<a href="([^#"]+)"', page):
        assert (out / link).is_file()
    figures, tables = list(out.glob("figures/*.svg")), list(out.glob("tables/*.tex"))
    assert len(figures) == page.count("<img") == 6
    for file in figures + tables:
        assert re.search("SYNTHETIC.*TRANSDUCTIVE", file.read_text())
    for file in figures:
        assert re.search(r"\d melanomas in \d", file.read_text())
    for file in out.rglob("*.csv"):
        assert set(pd.read_csv(file)[["synthetic", "protocol"]].itertuples(index=False)) == {
            (True, "transductive")
        }
    assert r"=\_\textless{}b\textgreater{}50\% \& \$\textbackslash{}x\{" in tables[0].read_text()
    assert f"'{ODD_NAME}" in set(pd.read_csv(out / "results.csv").domain)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n", [0, 1])
def test_test_sets_too_small_to_score_are_shown_as_undefined(runs, out, n):
    for experiment in ("tf", "jigsaw"):
        for fraction in (0.1, 1.0):
            runs.finetune(experiment, label_fraction=fraction, scores={"n": n})
    page = build_report(runs.folder, out).read_text()
    assert "undefined" in page
    assert "early stopping still used the whole validation set" in page
    assert pd.read_csv(out / "results.csv").roc_auc.isna().all()


def test_figures_past_the_limit_are_counted(runs, out, monkeypatch):
    monkeypatch.setattr(build, "MOST_FIGURES", 1)
    runs.finetune("tf")
    assert "3 lesser figures" in build_report(runs.folder, out).read_text()
    assert len(list(out.glob("figures/*.pdf"))) == 1


@pytest.mark.usefixtures("no_figures")
class TestFolders:
    def test_the_validation_page_has_no_test_score(self, runs, out):
        runs.finetune("tf")
        build_report(runs.folder, out)
        page = (out / "validation.html").read_text()
        for name, shown in (("validation", True), ("results", False)):
            assert (f"{pd.read_csv(out / f'{name}.csv').roc_auc.item():.3f}" in page) == shown

    def test_results_without_a_test_set_are_reported(self, runs, out):
        runs.job("tf", [runs.evaluation(recipe="a", split="val")])
        assert "No job has test scores" in build_report(runs.folder, out).read_text()
        assert pd.read_csv(out / "results.csv").empty

    def test_no_results_and_a_mistyped_baseline_are_clear_errors(self, runs, out):
        with pytest.raises(UserError, match="has no finished job"):
            build_report(runs.folder, out)
        runs.finetune("scratch")
        with pytest.raises(UserError, match="Did you mean 'scratch'"):
            build_report(runs.folder, out, "scrach")
        assert not out.exists()

    @pytest.mark.parametrize("damage", ["", "[]", '{"format": 1}', '{"format": 99}'])
    def test_damaged_results_are_named_and_the_rest_reported(self, runs, out, damage, caplog):
        runs.finetune("tf")
        lost, cut = (runs.finetune("tf", seed).evaluations[-1].predictions for seed in (1, 2))
        (runs.folder / lost).unlink()
        (runs.folder / cut).write_text((runs.folder / cut).read_text() + "test9,g9,isic2017,test,1")
        (runs.folder / "results/broken").mkdir()
        (runs.folder / "results/broken/result.json").write_text(damage)
        page = build_report(runs.folder, out).read_text()
        for name in ("results/broken", lost, cut):
            assert name in page
            assert name in caplog.text
        assert list(pd.read_csv(out / "results.csv").seed) == [0]

    def test_a_new_report_removes_only_its_own_stale_files(self, runs, out):
        runs.finetune("tf")
        runs.finetune("jigsaw")
        build_report(runs.folder, out)
        (stale,) = out.glob("tables/*paired-differences.tex")
        kept = out / "tables/mine.tex"
        kept.write_bytes(stale.read_bytes())
        (runs.folder / runs.finetune("jigsaw", notes=["x"]).evaluations[-1].predictions).unlink()
        build_report(runs.folder, out)
        assert kept.exists()
        assert not stale.exists()

    @pytest.mark.parametrize("built_before", [False, True])
    def test_a_file_that_the_user_wrote_or_edited_is_not_replaced(self, runs, out, built_before):
        runs.finetune("tf")
        out.mkdir()
        if built_before:
            build_report(runs.folder, out)
        (out / "results.csv").write_text("mine")
        with pytest.raises(UserError, match=r"results\.csv"):
            build_report(runs.folder, out)
        assert (out / "results.csv").read_text() == "mine"

    def test_several_processes_write_the_same_report(self, runs, out, monkeypatch):
        runs.finetune("tf")
        runs.finetune("jigsaw")
        alone = build_report(runs.folder, out).read_text()
        monkeypatch.setattr(build, "_FILES_FOR_A_WORKER", 4)
        assert build_report(runs.folder, out).read_text() == alone


def test_reporting_imports_neither_torch_nor_wandb():
    check = "import sys, lesionlab.report.build; assert not {'torch', 'wandb'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
