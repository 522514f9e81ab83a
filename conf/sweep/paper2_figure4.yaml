# @package hydra.sweeper.params
# Paper 2, Figure 4: ten rounds of AADA, and of its baseline, on each target.
defaults:
  - paper2_figure3@_here_
  - _self_

+experiment: dino_aada,dino_random
