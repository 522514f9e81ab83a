from unittest.mock import Mock

import pytest
import wandb

from datamodules.errors import UserError
from lesionlab.tracking.dashboard import SECTIONS, build_workspace, publish
from tests.tracking.offline_runs import plotted_keys


@pytest.fixture(autouse=True)
def _no_connection(monkeypatch):
    monkeypatch.setattr(wandb, "Api", api := Mock(side_effect=AssertionError))
    yield
    api.assert_not_called()


def test_every_plotted_key_is_in_an_offline_run(logged_job):
    training, result, _ = logged_job
    assert plotted_keys() <= training.keys() | result.keys()
    for panels in SECTIONS.values():
        for panel in [panel for panel in panels if panel.x]:
            for key in panel.keys:
                assert training.curve(panel.x, key) or result.curve(panel.x, key)


def test_the_workspace_plots_exactly_the_listed_keys():
    spec = build_workspace("team", "project")._to_model().spec
    keys = set()
    for section in spec.section.panel_bank_config.sections:
        for config in (panel.config for panel in section.panels):
            keys |= {*config.metrics, getattr(config, "x_axis", None), config.group_by} - {None}
    assert {key.replace(".value.", ".") for key in keys} == plotted_keys()


def test_a_dry_run_lists_the_panels_without_a_login(home):
    assert "Active learning\n  PR AUC by labels asked for: active/pr_auc" in publish(
        None, None, True
    )


def test_publishing_needs_a_login(home):
    with pytest.raises(UserError, match="wandb login"):
        publish(None, None, False)


def test_publishing_respects_the_offline_mode(home, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    monkeypatch.setenv("WANDB_MODE", "offline")
    with pytest.raises(UserError, match="WANDB_MODE"):
        publish("team", "project", False)
