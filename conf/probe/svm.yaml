kind: probe
_target_: lightning_modules.components.probes.svm
seed: ${seed}
label_fraction: ${label_fraction}
c: 1.0
standardise: true
