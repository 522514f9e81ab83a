# @package hydra.sweeper.params
# Paper 1, Table 2: four probes on the frozen features.
defaults:
  - paper1_table1@_here_
  - _self_

probe: knn,sigmoid,forest,svm
