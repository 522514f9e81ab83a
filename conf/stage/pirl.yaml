kind: pretext
_target_: lightning_modules.pirl.PIRL
seed: ${pretext_seed}
epochs: ${budget.pirl.epochs}
epoch_steps: null
max_steps: ${budget.pirl.max_steps}
batch_size: 32
views:
  size: ${image_size}
  jitter: [0.4, 0.4, 0.4, 0.2]  # brightness, contrast, saturation, hue
width: 128
negatives: 1000
temperature: 0.07
transformed_weight: 0.5
bank_momentum: 0.5
optimizer: ${budget.pirl.optimizer}
lr: ${budget.pirl.lr}
momentum: 0.9
weight_decay: 0.0
