# @package _global_
# Paper 2, Figure 4's baseline: random queries and plain fine-tuning.
defaults:
  - dino_aada
  - override /sampler: random

aada:
  alignment: none
