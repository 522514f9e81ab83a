# A Slurm array with a task for each job. Set the rest as in hydra.launcher.partition=NAME.
defaults:
  - submitit_slurm

submitit_folder: ${hydra.sweep.dir}/slurm/%j
nodes: ${trainer.num_nodes}
tasks_per_node: 1  # whatever the number of GPUs: a job starts its own workers
gpus_per_node: 1  # trainer=ddp uses all of them
cpus_per_task: 8
mem_gb: 32
timeout_min: 720
max_num_timeout: 20  # how often a job that runs out of time is requeued
stderr_to_stdout: true
additional_parameters:
  requeue: true
setup:
  - export SLURM_KILL_BAD_EXIT=1  # a node that dies ends the others
