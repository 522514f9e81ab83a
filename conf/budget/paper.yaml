# The published settings. docs/papers.md lists the choices made where the papers are silent.
name: paper
image_size: 224
cache_size: 400
probe: {times: 20, images: 2000}
pirl: {epochs: 1000, max_steps: null, optimizer: sgd, lr: 0.001}
finetune:
  epochs: 100
  max_steps: null
  optimizer: sgd
  lr: 0.001
  schedule: constant
  head_lr_factor: 1
dino:
  head_epochs: 30
  epochs: 25
  warmup_epochs: 10
  epoch_steps: null
  batch_size: 128
  local_size: 96
  hidden: 2048
  prototypes: 65536
  teacher_momentum: 0.996
classifier: {epochs: 30, max_steps: null}
dann: {epochs: 20, epoch_steps: 100, trainable: all}
aada: {epochs: 2, epoch_steps: 100}
recommended: {max_steps: null}
