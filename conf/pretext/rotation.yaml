defaults:
  - /stage/pirl@_here_
  - /stage/online_probe@watchers.probe
  - _self_

task: rotation
views:
  _target_: datamodules.views.pirl.RotationViews
