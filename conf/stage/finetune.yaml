defaults:
  - augmented_views@views
  - _self_

kind: classifier
_target_: lightning_modules.finetune.Finetune
seed: ${seed}
label_fraction: ${label_fraction}
augment: ${augment}
min_labels: 0  # with fewer labelled images than this, the stage is skipped
keep_head: false  # go on from the head of the stage before, if it has one
trainable: all  # none, or a number of last blocks
epochs: ${budget.finetune.epochs}
epoch_steps: null
max_steps: ${budget.finetune.max_steps}
batch_size: 32
small_batch_size: 4  # for fewer images than one batch
monitor: roc_auc  # pr_auc, accuracy, loss
patience: 10  # null trains every epoch and keeps the last
optimizer: ${budget.finetune.optimizer}
lr: ${budget.finetune.lr}
layer_decay: 1.0  # each block's rate, as a share of the next one's
head_lr_factor: ${budget.finetune.head_lr_factor}
momentum: 0.9
weight_decay: 0.0
schedule: ${budget.finetune.schedule}
