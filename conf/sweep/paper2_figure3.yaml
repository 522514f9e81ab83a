# @package hydra.sweeper.params
# Paper 2, Figure 3: DANN to each target. A job also scores the model before it.
defaults:
  - paper2_figure2@_here_
  - _self_

+experiment: dino_dann
target: HA,HLH,HLP,B,BA,BLH,BLP,M,MA,MLH
