# A linear layer on the frozen backbone's standardised features.
defaults:
  - finetune
  - _self_

trainable: none
epochs: ${budget.classifier.epochs}
max_steps: ${budget.classifier.max_steps}
batch_size: 128
small_batch_size: 128
patience: null
optimizer: nesterov
lr: 0.01
head_lr_factor: 1
weight_decay: 0.03
schedule: cosine
