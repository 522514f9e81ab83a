# @package _global_
# Paper 2, Figure 4: then rounds of AADA.
defaults:
  - dino_dann
  - /stage@aada: aada

stages: [pretext, classifier, dann, aada]
