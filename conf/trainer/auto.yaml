# One device: a GPU if there is one. Add any other setting of Lightning's Trainer with +trainer.NAME=.
accelerator: auto
devices: 1
num_nodes: 1
precision: auto  # bf16-mixed where the hardware has it, else 32-true
