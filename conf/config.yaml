defaults:
  - _self_
  - data: isic2017
  - trainer: auto
  - budget: ${default_budget:${trainer}}
  - backbone: ${default_backbone:${oc.select:budget,null},resnet50}
  - pretext: none
  - probe: none
  - sampler: aada
  - logger: wandb
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

name: null  # what results call the experiment; by default, its file's name
stages: null  # an experiment lists its stages here, by the keys that it mounts them under
start: pretrained  # or supervised (ImageNet weights of the same architecture), or random
init: null  # a stored stage or an exported model to start from instead
image_size: ${budget.image_size}

backbone:
  depth: null  # keep only this many of a ViT's blocks

data:
  crop: auto  # mask, lesion, center, pad; auto is mask if every image has one, else center
  margin: ${default_margin:${init},0.1}  # around the lesion, as a share of its length
  size: ${budget.cache_size}  # of the cached squares that views are made from
  allow_missing: false  # go on although some of the source's or target's images are absent
  hide_labels: false  # keep your target's labels for the simulated oracle, not for round 0
  few_labels: 200  # your own table is cross-validated if it has fewer labelled groups
  folds: 5
  repeats: 3

source: ${data.source}
target: null  # adaptation then takes data.target; other experiments are scored on every domain
ssl_domains: ${data.ssl_domains}
protocol: inductive  # or transductive
score: [val, test]  # of val, pool and test; leave test out while you choose settings

label_fraction: 1.0
augment: false
oracle: simulated  # or human, with a campaign
campaign: null

seed: 0
pretext_seed: 0
split_seed: 0

runs_dir: runs
cache_dir: ${runs_dir}/cache
checkpoint_seconds: 60  # the least time between two checkpoints
compile: null  # a mode of torch.compile for the backbone; reduce-overhead uses CUDA graphs
dry_run: false  # print the plan and stop

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${runs_dir}/sweeps/${now:%Y-%m-%d_%H-%M-%S_%f}
    subdir: ""
  job:
    name: lesionlab
    chdir: false
