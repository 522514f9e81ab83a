# The network and the optimiser follow the dann stage's.
defaults:
  - rounds
  - _self_

kind: rounds
_target_: lightning_modules.aada.AADA
seed: ${seed}
label_fraction: ${label_fraction}
target_share: 0.25  # of each batch's labelled half
epochs: ${budget.aada.epochs}
epoch_steps: ${budget.aada.epoch_steps}
lr: 0.003
augment: ${dann.augment}
views: ${dann.views}
alignment: ${dann.alignment}
alignment_weight: ${dann.alignment_weight}
trainable: ${dann.trainable}
bottleneck: ${dann.bottleneck}
discriminator_width: ${dann.discriminator_width}
batch_size: ${dann.batch_size}
optimizer: ${dann.optimizer}
backbone_lr_factor: ${dann.backbone_lr_factor}
momentum: ${dann.momentum}
weight_decay: ${dann.weight_decay}
