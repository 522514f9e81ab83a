# @package _global_
# Paper 1: train from random weights.
defaults:
  - tf

start: random
