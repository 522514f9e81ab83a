# @package hydra.sweeper.params
# Paper 1, Table 5: with augmentation. Tables 6-8 and 9 come from the same runs.
defaults:
  - paper1_table1@_here_
  - _self_

+experiment: tf,tf_jigsaw,tf_rotation
augment: true
