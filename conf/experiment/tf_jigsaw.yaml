# @package _global_
# Paper 1: the jigsaw pretext from ImageNet weights, then fine-tuning.
defaults:
  - tf
  - override /pretext: jigsaw
