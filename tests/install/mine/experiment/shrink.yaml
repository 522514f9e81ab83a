# @package _global_
defaults: [tf]
stages: [shrink, finetune]
shrink:
  kind: pretext
  _target_: shrinking.Shrink
  seed: 0
  epochs: 1
  epoch_steps: 2
  max_steps: null
  batch_size: 8
  views: {_target_: datamodules.views.plain.PlainViews, size: "${image_size}"}
  lr: 0.01
