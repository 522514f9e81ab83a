kind: probe
_target_: lightning_modules.components.probes.knn
seed: ${seed}
label_fraction: ${label_fraction}
neighbours: 4
