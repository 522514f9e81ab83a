kind: probe
_target_: lightning_modules.components.probes.forest
seed: ${seed}
label_fraction: ${label_fraction}
trees: 50
