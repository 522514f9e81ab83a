# The first 8 of DINOv2-S's 12 blocks. On skin their features beat the whole network's.
defaults:
  - dinov2_s
  - _self_

depth: 8
