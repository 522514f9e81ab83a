# One job on several devices. Batch sizes are global.
defaults: [auto, _self_]
devices: auto  # every GPU, or two processes on a CPU
