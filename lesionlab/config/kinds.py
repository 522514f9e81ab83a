"""The kinds of stage that an experiment can mount, and the settings that each kind reads.

A stage's other settings go to its `_target_`.
"""

from collections.abc import Mapping
from typing import Any

from lesionlab.config import rules
from lesionlab.config.rules import ANY, FLAG, FRACTION, NULL, SEED, SHARE, Rule, one_of, whole
from lightning_modules.components.adaptable import require_adaptable

_TRAINING = {"seed": SEED, "epochs": whole(1), "batch_size": whole(2), "views": ANY}
_PASSES = {"epoch_steps": whole(1) | NULL, "max_steps": whole(1) | NULL}
_SUPERVISED = {
    "label_fraction": FRACTION,
    "augment": FLAG,
    "trainable": one_of("all", "none") | whole(1),
}
_ADAPTATION = _TRAINING | _SUPERVISED | {"epoch_steps": whole(1)}
_PROBE = {"seed": SEED, "label_fraction": FRACTION}
# Settings of the loop around a round, which the round itself does not read.
LOOP = {
    "rounds": whole(0),
    "labels_per_round": whole(1),
    "sampler": ANY,
    "test_share": SHARE,
    "warm_start": FLAG,
}
# The kinds that ask for labels, and the kind that each of their rounds is trained as.
ROUNDS = {"rounds": "adaptation", "probe_rounds": "probe"}
KINDS: dict[str, dict[str, Rule]] = {
    "pretext": _TRAINING | _PASSES,
    "classifier": _TRAINING
    | _PASSES
    | _SUPERVISED
    | {
        "small_batch_size": whole(2),
        "monitor": one_of("roc_auc", "pr_auc", "accuracy", "loss"),
        "patience": whole(1) | NULL,
    },
    "probe": _PROBE,
    "adaptation": _ADAPTATION,
    "rounds": _ADAPTATION | LOOP | {"target_share": FRACTION},
    "probe_rounds": _PROBE | LOOP,
}
# Settings that a stage of this kind may leave out, and that its `_target_` need not name.
_OPTIONAL = {"classifier": {"min_labels": whole(0), "keep_head": FLAG, "layer_decay": FRACTION}}
# What each kind hands to a `_target_` that has an argument of this name.
_OFFERED = {
    "pretext": {"backbone", "n_images"},
    "classifier": {"backbone", "head"},
    "adaptation": {"backbone", "head", "discriminator"},
    "probe": {"features", "labels", "shares", "head", "anchors"},
}


def own_settings(kind: str) -> set[str]:
    return {"kind", "watchers", *KINDS[kind], *_OPTIONAL.get(kind, ())}


def check_stage(name: str, stage: Mapping[str, Any]) -> None:
    prefix = f"{name}."
    rules.check(stage, {"kind": one_of(*KINDS)}, prefix)
    kind = stage["kind"]
    rules.check_target(stage, prefix, own_settings(kind), _OFFERED[ROUNDS.get(kind, kind)])
    optional = {key: x for key, x in _OPTIONAL.get(kind, {}).items() if key in stage}
    rules.check(stage, KINDS[kind] | optional, prefix)
    if stage.get("views"):
        rules.check_target(stage["views"], f"{prefix}views.", set(), set())
    if stage.get("sampler"):
        rules.check_target(stage["sampler"], "sampler.", set(), {"survey", "count", "rng"})
    for key, watcher in (stage.get("watchers") or {}).items():
        if watcher:
            rules.check_target(watcher, f"{prefix}watchers.{key}.", {"images"}, {"train", "val"})
    if "alignment" in stage and "bottleneck" in stage:
        require_adaptable(stage["alignment"], stage["trainable"] != "none" or stage["bottleneck"])


def on_features(stage: Mapping[str, Any]) -> bool:
    """Whether a stage's backbone gives the same features every time, so that they can be cached."""
    frozen = stage.get("trainable") == "none" and not stage["augment"]
    return frozen or stage["kind"] in ("probe", "probe_rounds")
