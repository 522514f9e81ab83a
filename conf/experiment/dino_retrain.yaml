# @package _global_
# Paper 2, Figure 2: DINO retrained on skin, then a linear layer.
defaults:
  - dino_probe
  - override /pretext: dino
