# @package _global_
# DINO, DANN and one round, all on images, and between them a classifier on cached features.
defaults:
  - dino_aada

pretext:
  batch_size: 8
  watchers: {probe: null, witness: {_target_: witness.Witness}}
classifier:
  epochs: 2
dann:
  trainable: all
  epoch_steps: 2
  batch_size: 8
  watchers: {witness: {_target_: witness.Witness}}
aada:
  rounds: 1
  epoch_steps: 2
  watchers: {witness: {_target_: witness.Witness}}
