# @package hydra.sweeper.params
# Paper 1, Table 1: all labels.
defaults:
  - paper1@_here_
  - _self_

label_fraction: 1.0
