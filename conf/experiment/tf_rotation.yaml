# @package _global_
# Paper 1: the rotation pretext from ImageNet weights, then fine-tuning.
defaults:
  - tf
  - override /pretext: rotation
