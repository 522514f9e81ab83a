# @package _global_
# Paper 2, Figure 3: then DANN to one target.
defaults:
  - dino_retrain
  - /stage@dann: dann

stages: [pretext, classifier, dann]
