kind: probe
_target_: lightning_modules.components.probes.sigmoid
seed: ${seed}
label_fraction: ${label_fraction}
c: 0.01
