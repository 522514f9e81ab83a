# @package _global_
# A clinic's own classifier on a laptop: a ridge head on frozen features, refitted each round.
defaults:
  - /stage/ridge@classifier
  - /stage/ridge@aada
  - /stage/rounds@aada
  - override /data: skin_domains
  - override /backbone: ${default_backbone:${oc.select:budget,null},dinov2_s8}
  - override /sampler: entropy

stages: [pretext, classifier, aada]

data:
  crop: ${default_crop:${init},lesion}

aada:
  kind: probe_rounds
  warm_start: false
  answer_weight: 3  # against one of the source's labels
