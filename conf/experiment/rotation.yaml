# @package _global_
# Paper 1: the rotation pretext from random weights, then fine-tuning.
defaults:
  - tf_rotation

start: random
