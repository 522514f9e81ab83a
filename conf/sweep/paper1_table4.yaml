# @package hydra.sweeper.params
# Paper 1, Table 4: 10% of the labels.
defaults:
  - paper1@_here_
  - _self_

label_fraction: 0.1
