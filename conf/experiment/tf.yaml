# @package _global_
# Paper 1: fine-tune ImageNet weights.
defaults:
  - /stage@finetune: finetune

stages: [pretext, finetune]
