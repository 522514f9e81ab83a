# @package _global_
# The recipe to start with for one set of labels. It reads no masks, and no
# validation labels. docs/results.md says how each part was chosen.
defaults:
  - /stage/ridge@classifier
  - /stage/finetune@finetune
  - override /backbone: ${default_backbone:${oc.select:budget,null},dinov2_s8}

stages: [pretext, classifier, finetune]
augment: true

data:
  crop: ${default_crop:${init},lesion}

finetune:
  min_labels: 300
  keep_head: true
  trainable: 5
  views: {scale: [0.6, 1.0]}
  epochs: 6
  max_steps: ${budget.recommended.max_steps}
  batch_size: 16
  patience: null
  optimizer: adamw
  lr: 5.0e-5
  layer_decay: 0.8
  head_lr_factor: 6
  schedule: cosine
