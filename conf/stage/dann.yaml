defaults:
  - augmented_views@views
  - _self_

kind: adaptation
_target_: lightning_modules.dann.DANN
seed: ${seed}
label_fraction: ${label_fraction}
augment: ${augment}
alignment: dann  # bsp, coral, mcc, none
alignment_weight: 1.0
trainable: ${budget.dann.trainable}  # all, none, or a number of last blocks
bottleneck: 256
discriminator_width: 1024
epochs: ${budget.dann.epochs}
epoch_steps: ${budget.dann.epoch_steps}
batch_size: 32  # of each domain
optimizer: nesterov
lr: 0.01
backbone_lr_factor: 0.1
momentum: 0.9
weight_decay: 0.001
