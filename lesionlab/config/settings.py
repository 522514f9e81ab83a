"""A job's resolved and checked settings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from datamodules.errors import UserError, nearest
from datamodules.images import CROPS
from lesionlab.config import rules
from lesionlab.config.kinds import ROUNDS, check_stage
from lesionlab.config.rules import ANY, FLAG, FRACTION, NAME, NULL, NUMBER, list_of, one_of, whole
from lesionlab.config.source_code import parameters

TOP = {
    **dict.fromkeys(["data", "trainer", "budget", "backbone", "logger"], ANY),
    **dict.fromkeys(["pretext", "probe", "sampler"], ANY),
    **dict.fromkeys(["name", "runs_dir", "cache_dir"], NAME),
    **dict.fromkeys(["init", "source", "target", "campaign"], NAME | NULL),
    **dict.fromkeys(["seed", "pretext_seed", "split_seed"], rules.SEED),
    **dict.fromkeys(["augment", "dry_run"], FLAG),
    "stages": list_of(NAME),
    "start": one_of("pretrained", "supervised", "random"),
    "image_size": rules.Rule("from 32 to 1024", lambda x: whole(32).holds(x) and x <= 1024),
    "ssl_domains": list_of(NAME),
    "protocol": one_of("inductive", "transductive"),
    "score": list_of(one_of("val", "pool", "test")),
    "label_fraction": FRACTION,
    "oracle": one_of("simulated", "human"),
    "checkpoint_seconds": NUMBER,
    "compile": one_of("default", "reduce-overhead", "max-autotune") | NULL,
}
# The application's part of `data`. The rest goes to the reader.
DATA = {
    **dict.fromkeys(["name", "source", "target", "ssl_domains"], ANY),
    "crop": one_of("auto", *CROPS),
    "margin": NUMBER,
    "size": rules.Rule("from 32 to 2048", lambda x: whole(32).holds(x) and x <= 2048),
    "allow_missing": FLAG,
    "hide_labels": FLAG,
    "few_labels": whole(0),
    "folds": whole(2),
    "repeats": whole(1),
}
BACKBONE = {
    **dict.fromkeys(["name", "weights", "pooling"], NAME),
    "supervised": NAME | NULL,
    "depth": whole(1) | NULL,
}
TRAINER = {
    "accelerator": one_of("auto", "cpu", "gpu", "cuda", "mps"),
    "devices": one_of("auto", -1) | whole(1) | list_of(whole(0)),
    "num_nodes": whole(1),
    "precision": one_of("auto", "bf16-mixed", "16-mixed", "32-true", "32", 32),
}
# Lightning's settings that change no result, and those that the stages set.
UNKEYED_TRAINER = {"accelerator", "devices", "num_nodes", "log_every_n_steps", "profiler"}
STAGE_TRAINER = {
    *("max_epochs", "min_epochs", "max_steps", "min_steps", "max_time", "fast_dev_run"),
    *("callbacks", "logger", "plugins", "strategy", "default_root_dir", "enable_checkpointing"),
    *("enable_progress_bar", "val_check_interval", "accumulate_grad_batches", "barebones"),
    "sync_batchnorm",
}


@dataclass(frozen=True)
class Settings:
    """`config` is the whole of it, as plain values. `stages` are those that run, in order."""

    config: dict[str, Any]
    stages: dict[str, dict[str, Any]]
    overrides: list[str]

    def __getitem__(self, key: str) -> Any:
        return self.config[key]

    def path(self, key: str) -> Path:
        return Path(str(self[key])).expanduser().absolute()

    def has(self, *kinds: str) -> bool:
        return any(stage["kind"] in kinds for stage in self.stages.values())

    @property
    def asks(self) -> bool:
        """Whether it has active rounds."""
        return self.has(*ROUNDS)

    @property
    def adapts(self) -> bool:
        return self.asks or self.has("adaptation")

    @property
    def keyed_trainer(self) -> dict[str, Any]:
        return {key: x for key, x in self["trainer"].items() if key not in UNKEYED_TRAINER}


def checked(config: dict[str, Any], overrides: list[str], referenced: set[str]) -> Settings:
    """`referenced` are keys of the user's own that other settings interpolate."""
    mounted = {key for key, x in config.items() if isinstance(x, dict) and "kind" in x}
    rules.refuse_unknown(config, {*TOP, *mounted, *referenced})
    rules.check(config, TOP)
    rules.check(config["data"], DATA, "data.")
    rules.check_target(config["data"], "data.", set(DATA), {"required", "optional"})
    rules.refuse_unknown(config["backbone"], set(BACKBONE), "backbone.")
    rules.check(config["backbone"], BACKBONE, "backbone.")
    _check_trainer(config["trainer"])
    settings = Settings(config, _stages(config, mounted), overrides)
    _check_together(settings)
    return settings


def _stages(config: dict[str, Any], mounted: set[str]) -> dict[str, dict[str, Any]]:
    stages: dict[str, dict[str, Any]] = {}
    for name in config["stages"]:
        if name not in mounted and config.get(name, "absent") is not None:
            raise UserError(f"stages lists '{name}', which is no stage. {nearest(name, mounted)}")
        if config[name] is not None:
            probed = config[name]["kind"] in ("classifier", "probe") and config["probe"]
            stages |= {"probe": config["probe"]} if probed else {name: config[name]}
    for name, stage in stages.items():
        check_stage(name, stage)
    return stages


def _check_trainer(trainer: dict[str, Any]) -> None:
    rules.check(trainer, TRAINER, "trainer.")
    for key in trainer.keys() & STAGE_TRAINER:
        raise UserError(
            f"trainer.{key} cannot be set, as each stage decides it. For the length of training, "
            "use budget= or a stage's own settings, as in finetune.epochs=3."
        )
    if trainer.keys() - TRAINER.keys():
        known = parameters("pytorch_lightning.trainer.trainer.Trainer") or trainer
        rules.refuse_unknown(trainer, set(known), "trainer.")


def _check_together(settings: Settings) -> None:
    human, kinds = settings["oracle"] == "human", [x["kind"] for x in settings.stages.values()]
    probe, init, augment = settings["probe"], settings["init"], settings["augment"]
    conflicts = {
        "oracle=human needs campaign=DIR, the folder that keeps the answers.": human
        and not settings["campaign"],
        "campaign= needs oracle=human.": settings["campaign"] and not human,
        "oracle=human needs an experiment with rounds, such as adapt.": human and not settings.asks,
        "A campaign has a test part, so it needs protocol=inductive.": human
        and settings["protocol"] != "inductive",
        "A dry run would start the campaign. Leave out dry_run= or oracle=human.": human
        and settings["dry_run"],
        "This experiment chooses its own starting weights, so it cannot take init=.": init
        and settings["start"] != "pretrained",
        "Rounds must be the last stage.": ROUNDS.keys() & kinds[:-1],
        "This experiment has no classifier for probe= to replace.": probe and "probe" not in kinds,
        "Only probe=sigmoid and probe=ridge can be adapted afterwards.": settings.adapts
        and probe
        and not probe["_target_"].endswith((".sigmoid", ".ridge")),
        "Probes read cached features, so they cannot take augment=true. Set it to false.": augment
        and (probe or set(kinds) <= {"pretext", "probe", "probe_rounds"}),
    }
    for message, conflict in conflicts.items():
        if conflict:
            raise UserError(message)
