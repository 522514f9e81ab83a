defaults:
  - /stage/pirl@_here_
  - /stage/online_probe@watchers.probe
  - _self_

task: jigsaw
views:
  _target_: datamodules.views.pirl.JigsawViews
