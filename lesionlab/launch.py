"""The Hydra entry point, behind `python run.py` and `lesionlab run`."""

import os
import sys

import hydra
from hydra.errors import HydraException
from omegaconf import DictConfig

from lesionlab.config.compose import explained, settings_of
from lesionlab.config.defaults import register_resolvers
from lesionlab.failures import reported


@hydra.main(config_path="pkg://conf", config_name="config", version_base="1.3")
def job(config: DictConfig) -> None:
    settings = settings_of(config)
    from lesionlab.job import Job

    Job(settings).run()


def main() -> None:
    register_resolvers()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then leaves its errors to us
    with reported():
        try:
            job()
        except HydraException as error:
            raise explained(error, sys.argv[1:]) from error
