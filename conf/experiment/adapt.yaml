# @package _global_
# Paper 2's workflow on cached frozen features, for a laptop.
defaults:
  - dino_aada
  - override /pretext: none
  - override /backbone: ${default_backbone:${oc.select:budget,null},dinov2_s}

dann:
  trainable: none
  discriminator_width: 256

aada:
  warm_start: false
