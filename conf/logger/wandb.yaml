name: wandb
project: lesionlab
entity: null  # your default W&B user or team
mode: auto  # online when logged in, else offline; or online, offline, disabled
tags: []
