defaults:
  - /stage/online_probe@watchers.probe
  - _self_

kind: pretext
_target_: lightning_modules.dino.DINO
seed: ${pretext_seed}
head_epochs: ${budget.dino.head_epochs}
epochs: ${budget.dino.epochs}  # of the whole network, after the head's
warmup_epochs: ${budget.dino.warmup_epochs}
epoch_steps: ${budget.dino.epoch_steps}
max_steps: null
batch_size: ${budget.dino.batch_size}
views:
  _target_: datamodules.views.dino.MultiCropViews
  size: ${image_size}
  local_size: ${budget.dino.local_size}
  local_crops: 4
  global_scale: [0.4, 1.0]
  local_scale: [0.05, 0.4]
hidden: ${budget.dino.hidden}
bottleneck: 256
prototypes: ${budget.dino.prototypes}
student_temperature: 0.1
teacher_temperature: 0.04
centre_momentum: 0.9
teacher_momentum: ["${budget.dino.teacher_momentum}", 1.0]
optimizer: adamw
head_lr: 0.001
lr: 0.0005
min_lr: 1.0e-6
momentum: 0.9
weight_decay: [0.04, 0.4]
clip: 3.0
watchers:
  collapse:
    _target_: callbacks.collapse_alarm.CollapseAlarm
    min_information: 0.01
    grace_steps: 20
