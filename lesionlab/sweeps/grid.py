"""From a command line to the settings of each of its jobs.

Hydra's own sweeper gives up if one job cannot be composed, and composes each job twice. Here a
config is composed once for each choice of groups, and a job's values are set on a copy.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, cast

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from datamodules.errors import UserError
from lesionlab.config.compose import UnknownSettingError, explained, settings_of
from lesionlab.config.settings import Settings
from lesionlab.console import say


@dataclass(frozen=True)
class Point:
    """One job of a grid. Its label has the overrides that set it apart from the others."""

    label: str
    overrides: list[str]
    settings: Settings | UserError


class Grid:
    def __init__(self, arguments: Sequence[str], config_dir: str | None) -> None:
        version.setbase("1.3")
        setup_globals()
        path = create_config_search_path("pkg://conf")
        if config_dir is not None:
            if not Path(config_dir).is_dir():
                raise UserError(f"--config-dir {config_dir} is not a folder.")
            folder = f"file://{Path(config_dir).absolute()}"
            path.prepend("command-line", folder, SearchPathQuery(provider="schema"))
        self.loader = ConfigLoaderImpl(path)
        parser = OverridesParser.create(self.loader)
        self._parse = cache(parser.parse_override)
        self._is_group = cache(lambda key: bool(self.loader.get_group_options(key)))
        self._composed = cache(self._compose)
        typed = list(map(self._parse, arguments))
        self.loader.validate_sweep_overrides_legal(typed, RunMode.MULTIRUN, from_shell=True)
        self._hydra = [str(x.input_line) for x in typed if x.is_hydra_override()]
        self._typed = [x for x in typed if not x.is_hydra_override()]

    def points(self) -> list[Point]:
        """Every job, checked. Several `+sweep` names give one grid after another."""
        named = [x for x in self._typed if x.key_or_group == "sweep"]
        rest = [x for x in self._typed if x not in named]
        jobs = [job for sweep in _product(named) for job in self._jobs(sweep, rest)]
        shared = set(jobs[0]).intersection(*jobs) if len(jobs) > 1 else set()
        return [
            Point(" ".join(x for x in job if x not in shared), job, self._settings(job))
            for job in jobs
        ]

    def load(self, overrides: Sequence[str]) -> DictConfig:
        return self.loader.load_configuration("config", [*self._hydra, *overrides], RunMode.RUN)

    def _jobs(self, sweep: list[str], typed: list[Override]) -> list[list[str]]:
        chosen = [
            str(x.input_line)
            for x in typed
            if self._is_group(x.key_or_group) and not x.is_sweep_override()
        ]
        sweeper = self.load([*sweep, *chosen]).hydra.sweeper
        if not sweeper._target_.endswith(".BasicSweeper"):
            raise UserError("Only grids can be swept. Leave out hydra/sweeper=.")
        params = cast(dict[str, Any], OmegaConf.to_container(sweeper))["params"] or {}
        ready = [self._parse(f"{key}={values}") for key, values in params.items()]
        return [[*sweep, *job] for job in _product([*ready, *typed])]

    def _settings(self, overrides: list[str]) -> Settings | UserError:
        values = [x for x in overrides if self._is_value(self._parse(x))]
        composed = self._composed(tuple(x for x in overrides if x not in values))
        if isinstance(composed, UserError):
            return composed
        config = deepcopy(composed)
        config.hydra.overrides.task = overrides
        self.loader._apply_overrides_to_config(list(map(self._parse, values)), config)
        try:
            return settings_of(config)
        except UnknownSettingError:
            raise
        except UserError as error:
            return error

    def _is_value(self, override: Override) -> bool:
        plain = override.get_key_element() == override.key_or_group
        return plain and not self._is_group(override.key_or_group)

    def _compose(self, overrides: tuple[str, ...]) -> DictConfig | UserError:
        try:
            config = self.load(overrides)
        except HydraException as error:
            return explained(error, overrides)
        with open_dict(config.hydra):  # the rest of it is slow to copy
            for key in set(config.hydra) - {"overrides", "runtime"}:
                del config.hydra[key]
        return config


def checked_grid(
    arguments: Sequence[str], config_dir: str | None
) -> tuple[Grid, DictConfig, list[Point]]:
    """With its jobs, and the whole config of one, whose `hydra` part says how to launch all."""
    grid = Grid(arguments, config_dir)
    points = grid.points()
    sound = [point for point in points if isinstance(point.settings, Settings)]
    if not sound:
        raise UserError("\n".join(dict.fromkeys(str(point.settings) for point in points)))
    master = grid.load(sound[0].overrides)
    launcher = master.hydra.launcher
    gpus = any(launcher.get(key, None) for key in ("gpus_per_node", "gpus_per_task", "gres"))
    typed = any(x.startswith("budget=") for x in sound[0].overrides)
    if gpus and master.budget.name == "quick" and not typed:
        # The default budget follows this machine, and a cluster's login node has no GPU.
        say("The jobs will have GPUs, so the budget is paper unless you set budget=.")
        return checked_grid([*arguments, "budget=paper"], config_dir)
    return grid, master, points


def _product(overrides: list[Override]) -> list[list[str]]:
    """Of two overrides of one key, the later counts."""
    return BasicSweeper.split_arguments(overrides, None)[0]
