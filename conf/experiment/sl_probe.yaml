# @package _global_
# Paper 2, Figure 2: a linear layer on supervised ImageNet features.
defaults:
  - dino_probe

start: supervised
