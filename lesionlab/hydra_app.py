"""Reads Hydra's command line, and starts its job or its sweep."""

import os
import sys

import hydra
from hydra._internal.utils import get_args_parser
from hydra.errors import HydraException
from omegaconf import DictConfig

from lesionlab.config.compose import explained, quoted, settings_of
from lesionlab.config.defaults import register_resolvers
from lesionlab.failures import reported
from lesionlab.sweeps.grid import checked_grid

# These mean nothing to a single job, so they imply -m.
_OF_SWEEPS = ("+sweep=", "hydra/launcher=")


@hydra.main(config_path="pkg://conf", config_name="config", version_base="1.3")
def job(config: DictConfig) -> None:
    with reported():  # or Hydra would add a line of its own to the message
        settings = settings_of(config)
        from lesionlab.sweeps.jobs import run_job

        run_job(settings)


def sweep(overrides: list[str], config_dir: str | None) -> None:
    grid = checked_grid(overrides, config_dir)
    from lesionlab.sweeps.sweep import Sweep  # a mistake is refused before the slow imports

    Sweep(*grid).run()


def main() -> None:
    register_resolvers()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then leaves its errors to us
    sys.argv[1:] = map(quoted, sys.argv[1:])
    given = get_args_parser().parse_intermixed_args()
    shows = given.help or given.hydra_help or given.cfg or given.info or given.shell_completion
    with reported():
        try:
            if not shows and (
                given.multirun or any(x.startswith(_OF_SWEEPS) for x in given.overrides)
            ):
                sweep(given.overrides, given.config_dir)
            else:
                job()
        except HydraException as error:
            raise explained(error, sys.argv[1:]) from error
