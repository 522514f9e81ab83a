# @package _global_
# Paper 2, Figure 2: a linear layer on DINO's released features.
defaults:
  - /stage@classifier: classifier
  - override /data: skin_domains
  - override /backbone: ${default_backbone:${oc.select:budget,null},dino_resnet50}

stages: [pretext, classifier]
