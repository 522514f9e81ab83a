# Kernel ridge regression on the frozen backbone's features.
kind: probe
_target_: lightning_modules.components.ridge.ridge
seed: ${seed}
label_fraction: ${label_fraction}
penalty: 0.5
sharpness: 0.7  # of the Gaussian kernel, for a mean squared distance between standardised features
centres: 1024
