"""The processes of a `Team`: `torchrun` on each node, and the ranks that it starts.

They print no errors. Each leaves its own in a file, and the job tells the one that matters.
"""

import json
import logging
import os
import signal
import sys
import traceback
from importlib import import_module
from pathlib import Path
from typing import Any

from datamodules.atomic import write_text
from datamodules.errors import UserError
from lesionlab.config.source_code import code_digest
from lesionlab.execution.tether import hold_on
from lesionlab.failures import KEPT, killed, message, reported
from lesionlab.launch import quiet_libraries

_OUTCOME = "outcome.json"


def outcome(folder: Path) -> dict[str, Any]:
    """What rank 0 has to say of the finished work, or else the cause of its failure, raised."""
    if (folder / _OUTCOME).exists():
        return dict(json.loads((folder / _OUTCOME).read_bytes()))
    # When one rank ends, the others fail too, on their broken connections.
    for file in folder.glob("*.message"):
        raise UserError(file.read_text(encoding="utf-8"))
    for file in sorted(folder.glob("*.traceback"), key=lambda file: file.stat().st_mtime_ns):
        raise RuntimeError(f"Rank {file.stem} failed.\n{file.read_text(encoding='utf-8')}")
    raise UserError(f"The workers were stopped from outside. {KEPT}")


def _torchrun(folder: Path, node: int, nodes: int, devices: int) -> None:
    from torch.distributed import run
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    logging.disable()
    os.environ["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"  # it would listen on every interface
    arguments = [
        *(f"--nproc-per-node={devices}", f"--log-dir={folder / f'node-{node}'}"),
        *("--rdzv-backend=c10d", f"--rdzv-endpoint={folder / f'node-{node}.store'}"),
        *("--rdzv-conf=store_type=file", "--local-addr=127.0.0.1"),
        *("--module", "lesionlab.execution.worker", "rank", *sys.argv[1:]),
    ]
    try:
        run.run(run.parse_args(arguments))
    except SignalException:  # the job has called the work off
        pass
    except ChildFailedError as error:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # torchrun's handler would print a traceback
        for failure in error.failures.values():
            if failure.exitcode < 0 and failure.exitcode != -signal.SIGTERM:
                write_text(folder / f"node-{node}.message", killed("A worker", failure.exitcode))
        write_text(folder / f"node-{node}.failed", "")
    os._exit(0)  # torch takes a second to unload


def _rank(folder: Path, node: int, nodes: int, devices: int) -> None:
    rank = node * devices + int(os.environ["LOCAL_RANK"])
    # Each node's torchrun counts only its own ranks. Lightning reads these on import.
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(nodes * devices), GROUP_RANK=str(node))
    try:
        record = _train(folder, rank, nodes * devices)
        if rank == 0:
            write_text(folder / _OUTCOME, json.dumps(record))
            return
    except KeyboardInterrupt:  # SIGTERM, which is never the cause
        pass
    except Exception as error:
        kind, text = "message", message(error)
        if text is None:
            kind, text = "traceback", traceback.format_exc()
        write_text(folder / f"{rank}.{kind}", text)
    else:
        os._exit(0)  # by the time of a tidy exit, node 0 may have removed the folder
    os._exit(1)  # a tidy exit would wait for the other ranks


def _train(folder: Path, rank: int, ranks: int) -> dict[str, Any]:
    import torch
    from torch.distributed import FileStore  # type: ignore[attr-defined]

    from lesionlab.execution.machine import LocalMachine
    from lesionlab.execution.order import Order

    order = Order.read(folder)
    try:
        for module in order.modules:
            import_module(module)
    finally:
        if code_digest(order.modules) != order.code:
            raise UserError(f"The code of {order.work.name} changed since the job began. {KEPT}")
    machine = LocalMachine(order.work, order.options, distributed=True)
    on_gpu = machine.device.type == "cuda"
    if on_gpu:
        torch.cuda.set_device(machine.device)
    store = FileStore(str(folder / "ranks.store"), ranks)
    backend = "nccl" if on_gpu else "gloo"
    torch.distributed.init_process_group(backend, store=store, rank=rank, world_size=ranks)
    record = machine.run()
    torch.distributed.destroy_process_group()
    return record


if __name__ == "__main__":
    hold_on()
    quiet_libraries()
    *role, place = sys.argv[1:-3]
    try:
        with reported():  # on a full disk, they cannot even leave their errors
            (_rank if role else _torchrun)(Path(place), *map(int, sys.argv[-3:]))
    except SystemExit:
        os._exit(1)
