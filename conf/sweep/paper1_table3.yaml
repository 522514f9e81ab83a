# @package hydra.sweeper.params
# Paper 1, Table 3: 1% of the labels.
defaults:
  - paper1@_here_
  - _self_

label_fraction: 0.01
