"""Between Hydra and `Settings`: resolving a config, and explaining what Hydra refuses."""

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

from hydra import compose, initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import (
    ConfigCompositionException,
    HydraException,
    MissingConfigException,
    OverrideParseException,
)
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

import conf
from datamodules.errors import UserError, nearest
from lesionlab.config.defaults import register_resolvers
from lesionlab.config.settings import Settings, checked

# Where `+` may add a key. The readers and Lightning's signature check those.
OPEN = ("hydra.", "hydra/", "trainer.", "data.domains.")
_PATHS = re.compile(
    r"(runs|cache)_dir|campaign|init|backbone.weights|data.(root|path|images|.*ids)"
)


class UnknownSettingError(UserError):
    """A mistyped key, which stops a whole sweep before it starts."""


def settings_of(config: DictConfig) -> Settings:
    """The settings of the job that Hydra is running, or of a config composed with its own."""
    hydra = cast(Any, config.hydra if "hydra" in config else HydraConfig.get())
    overrides, choices = list(hydra.overrides.task), dict(hydra.runtime.choices)
    folders = [x.path for x in hydra.runtime.config_sources if x.provider == "command-line"]
    sys.path += [folder for folder in [*folders, str(Path.cwd())] if folder not in sys.path]
    raw = cast(dict[str, Any], OmegaConf.to_container(config))
    raw.pop("hydra", None)
    if raw["stages"] is None:
        experiments = ", ".join(_options("experiment"))
        raise UserError(f"Choose an experiment with +experiment=NAME: {experiments}.")
    _refuse_additions(overrides, choices, folders)
    try:
        resolved = {key: _resolved(config, key) for key in raw}
    except MissingMandatoryValue as error:
        raise UserError(f"{error.full_key} must be set, as in {error.full_key}=...") from error
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key}: {str(error).splitlines()[0]}") from error
    resolved["name"] = resolved["name"] or choices.get("experiment", "experiment")
    flags = [x for folder in folders for x in ("--config-dir", folder)]
    return checked(resolved, overrides + flags, set(re.findall(r"\$\{(\w+)", str(raw))))


def settings_for(overrides: Sequence[str]) -> Settings:
    """The settings that a run with these overrides would have."""
    try:
        return settings_of(composed([*map(quoted, overrides)]))
    except HydraException as error:
        raise explained(error, overrides) from error


def quoted(argument: str) -> str:
    """Quote a path that Hydra's grammar would refuse, such as one with an accent or brackets."""
    key, _, value = argument.partition("=")
    if not _PATHS.fullmatch(_key(key)):
        return argument
    try:
        OverridesParser.create().parse_overrides([argument])
    except HydraException:
        return f"{key}={QuotedString(value, Quote.single).with_quotes()}"
    return argument


def composed(overrides: Sequence[str], folders: Sequence[str] = ()) -> DictConfig:
    """The config for these overrides, with Hydra's own part, outside a Hydra job."""
    register_resolvers()
    places = ",".join(repr(f"file://{folder}") for folder in folders)
    search = [f"hydra.searchpath=[{places}]"] if folders else []
    running, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
    try:
        with initialize_config_module("conf", version_base="1.3"):
            return compose("config", [*overrides, *search], return_hydra_config=True)
    finally:
        GlobalHydra.instance().hydra = running


def explained(error: HydraException, arguments: Sequence[str]) -> UserError:
    """Hydra's refusal of a command line, with the nearest right name."""
    message = str(error).split("\nConfig search path")[0].strip()
    if isinstance(error, MissingConfigException) and error.missing_cfg_file and error.options:
        group, _, name = error.missing_cfg_file.rpartition("/")
        return UserError(f"There is no {group} '{name}'. {nearest(name, error.options)}")
    if isinstance(error, OverrideParseException):
        return UserError(
            f"Cannot read {error.override}. Write KEY=VALUE, and quote a value that has accents "
            "or punctuation twice, once for the shell: 'KEY=\"VALUE\"'."
        )
    refused = re.search(r"Could not override '([^']+)'", message)
    if not (isinstance(error, ConfigCompositionException) and refused):
        return UserError(message)
    if _options(refused[1]):
        return UserError(f"Write +{refused[1]}=NAME, with a plus.")
    chosen = [x.split(",")[0] for x in arguments if "=" in x and _options(_key(x))]
    try:
        return _unknown(refused[1], composed(chosen))
    except HydraException:
        return _unknown(refused[1], composed([]))


def _refuse_additions(overrides: list[str], choices: dict[str, str], folders: list[str]) -> None:
    """Hydra lets `+` add any key, so a mistyped one would do nothing, silently."""
    added = [x for x in overrides if x[0] == "+" and _key(x) not in choices]
    added = [x for x in added if not _key(x).startswith(OPEN)]
    if added:
        config = composed([x for x in overrides if _key(x) in choices], folders)
        for key in {_key(x) for x in added} - set(_keys(OmegaConf.to_container(config))):
            raise _unknown(key, config)


def _unknown(key: str, config: DictConfig) -> UserError:
    known = [x for x in _keys(OmegaConf.to_container(config)) if not x.startswith("hydra")]
    if key.startswith("trainer."):
        return UserError(f"To add a setting of Lightning's Trainer, write +{key}= with a plus.")
    offer = nearest(key, [*known, "+experiment"])
    offer = offer if offer.startswith("Did") else "`--cfg job` shows them all."
    return UnknownSettingError(f"There is no setting '{key}'. {offer}")


def _resolved(config: DictConfig, key: str) -> Any:
    value = config[key]
    if OmegaConf.is_config(value):
        return OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
    return value


def _key(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]


def _keys(tree: object, prefix: str = "") -> Iterator[str]:
    for key, value in tree.items() if isinstance(tree, dict) else ():
        yield f"{prefix}{key}"
        yield from _keys(value, f"{prefix}{key}.")


def _options(group: str) -> list[str]:
    return sorted(file.stem for file in (Path(conf.__file__).parent / group).glob("*.yaml"))
