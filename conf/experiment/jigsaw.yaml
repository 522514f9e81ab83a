# @package _global_
# Paper 1: the jigsaw pretext from random weights, then fine-tuning.
defaults:
  - tf_jigsaw

start: random
