"""The `torchrun` workers that train one stage, on this node and on a Slurm job's others.

The job runs on node 0 alone, which plans and locks. For each stage that it spreads, it leaves a
call in a folder that the other nodes watch. Ranks also meet through a file, so nobody needs an
address or a port.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from datamodules.atomic import write_text
from datamodules.errors import UserError
from lesionlab.execution.options import Options
from lesionlab.execution.tether import tethered
from lesionlab.planning.stage import digest

_END = "end"


@dataclass(frozen=True)
class Team:
    folder: str  # holds the order, and what the workers leave
    nodes: int
    devices: int  # on each node
    threads: int  # for each worker

    def lead(self, options: Options) -> None:
        """Call the other nodes, and work with them until the stage is trained or has failed."""
        if self.nodes > 1:
            call = _meeting(options) / f"{time.time_ns()}.call"
            write_text(call, json.dumps(asdict(self)))
        self._work(0, lambda: False)

    def _work(self, node: int, called_off: Callable[[], bool]) -> None:
        environment = {"OMP_NUM_THREADS": str(self.threads), "TORCH_CPP_LOG_LEVEL": "ERROR"}
        if self.nodes == 1:
            loopback = "lo0" if sys.platform == "darwin" else "lo"
            environment |= {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
        place = (self.folder, node, self.nodes, self.devices)
        with tethered("lesionlab.execution.worker", *place, environment=environment) as torchrun:
            while torchrun.poll() is None and not called_off():
                if any(Path(self.folder).glob("*.failed")):
                    return
                time.sleep(0.1)


def this_node(trainer: dict[str, Any]) -> int:
    return int(os.environ.get("SLURM_PROCID", 0)) if trainer["num_nodes"] > 1 else 0


def with_other_nodes(options: Options, job: Callable[[], object]) -> None:
    """Run `job` on node 0, and its workers on the others."""
    nodes = options.trainer["num_nodes"]
    if nodes == 1 or options.config["dry_run"]:
        job()
        return
    if os.environ.get("SLURM_STEP_NUM_TASKS") != str(nodes):
        raise UserError(
            f"trainer.num_nodes={nodes} needs a Slurm job with one task on each of {nodes} nodes. "
            f"Add hydra/launcher=slurm, or start with `srun -N {nodes} --ntasks-per-node=1`."
        )
    if node := this_node(options.trainer):
        _follow(_meeting(options), node)
        return
    try:
        job()
    finally:
        write_text(_meeting(options) / _END, "")


def _follow(meeting: Path, node: int) -> None:
    answered: set[Path] = set()

    def over() -> bool:
        return any(meeting.glob(f"{_END}*"))  # a listing, as NFS remembers that a name was absent

    while not over():
        for call in sorted(set(meeting.glob("*.call")) - answered):
            answered.add(call)
            team = Team(**json.loads(call.read_bytes()))
            if node < team.nodes:
                team._work(node, over)
        time.sleep(0.25)


def _meeting(options: Options) -> Path:
    """A new folder for each attempt, so that a requeued job hears no old calls."""
    attempt = [os.environ.get(f"SLURM_{x}") for x in ("JOB_ID", "STEP_ID", "RESTART_COUNT")]
    folder = options.runs_dir / "locks" / f"nodes-{digest(attempt, options.config)}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder
