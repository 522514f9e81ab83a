# @package _global_
# Two short stages on images, for any `pretext=`.
defaults:
  - tf_jigsaw

pretext:
  epochs: 3
  max_steps: null
  watchers: {probe: null, witness: {_target_: witness.Witness}}
finetune:
  epochs: 3
  watchers: {witness: {_target_: witness.Witness}}
