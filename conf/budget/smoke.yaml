# Seconds: shows that a setting runs, on small images and by default with backbone=tiny.
name: smoke
image_size: 48
cache_size: 64
probe: {times: 2, images: 200}
pirl: {epochs: 2, max_steps: 16, optimizer: adamw, lr: 0.002}
finetune:
  epochs: 6
  max_steps: 48
  optimizer: adamw
  lr: 0.003
  schedule: cosine
  head_lr_factor: 1
dino:
  head_epochs: 1
  epochs: 1
  warmup_epochs: 1
  epoch_steps: 4
  batch_size: 16
  local_size: 32
  hidden: 128
  prototypes: 256
  teacher_momentum: 0.9
classifier: {epochs: 20, max_steps: 60}
dann: {epochs: 2, epoch_steps: 15, trainable: none}
aada: {epochs: 1, epoch_steps: 10}
recommended: {max_steps: 24}
