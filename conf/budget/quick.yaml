# Capped steps: minutes on a laptop.
name: quick
image_size: 224
cache_size: 256
probe: {times: 2, images: 400}
pirl: {epochs: 100, max_steps: 200, optimizer: sgd, lr: 0.01}
finetune:
  epochs: 30
  max_steps: 320
  optimizer: adamw
  lr: 0.0005
  schedule: cosine
  head_lr_factor: 5
dino:
  head_epochs: 3
  epochs: 3
  warmup_epochs: 1
  epoch_steps: 15
  batch_size: 16
  local_size: 96
  hidden: 2048
  prototypes: 4096
  teacher_momentum: 0.9
classifier: {epochs: 30, max_steps: 800}
dann: {epochs: 3, epoch_steps: 100, trainable: none}
aada: {epochs: 1, epoch_steps: 100}
recommended: {max_steps: 1500}
