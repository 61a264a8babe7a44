"""Running one function in several processes, on one machine or more."""

import os
import re
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from detectron2.engine import launch as launch_on_gpus
from torch import distributed, multiprocessing

from vocal.detectors.processes import set_processes_per_machine
from vocal.params import LaunchParams
from vocal.support.errors import VocalError, exit_on_error

# A worker's exception arrives as text, and gloo raises a plain RuntimeError.
_LOST_CONTACT = re.compile(r"Dist(Network|Store|Backend)Error: .{0,200}|Connection (closed|reset) by peer")


def machine_rank(params: LaunchParams) -> int:
    """It differs between machines that share one `params.yaml`, so it comes from the environment."""
    text = os.environ.get("VOCAL_MACHINE_RANK", "0")
    if not text.isdecimal() or int(text) >= params.machines:
        raise VocalError(f"VOCAL_MACHINE_RANK is {text!r}; it accepts 0 to {params.machines - 1}")
    return int(text)


def launch(main: Callable[[], None], params: LaunchParams, rank: int = 0) -> None:
    """Call `main`, which must be picklable, once for each GPU, or in `params.processes` CPU processes.

    `rank` is this machine's.
    """
    gpus = torch.cuda.device_count()
    processes = params.processes or max(1, gpus)
    if processes > gpus > 0:
        raise VocalError(f"launch.processes is {processes}, but this machine has {gpus} GPUs")
    worker = partial(_work, main, processes)
    if processes * params.machines == 1:
        return main()
    try:
        if gpus:
            launch_on_gpus(worker, processes, params.machines, rank, params.url or "auto")
        else:  # detectron2's launcher insists on CUDA
            with tempfile.TemporaryDirectory() as folder:
                url = params.url or (Path(folder) / "rendezvous").as_uri()
                multiprocessing.spawn(_on_cpu, (worker, url, processes, params.machines, rank), processes)
    except multiprocessing.ProcessExitedException as error:
        raise VocalError(f"{error}. Run again to go on from the last checkpoint") from None
    except multiprocessing.ProcessRaisedException as error:
        if params.machines == 1 or not (lost := _LOST_CONTACT.search(str(error))):
            raise
        raise VocalError(
            f"no contact with the other machines, through {params.url} ({lost[0]}). See their messages, then "
            "run again on all of them to go on from the last checkpoint"
        ) from None


def _work(main: Callable[[], None], processes: int) -> None:
    set_processes_per_machine(processes)
    exit_on_error(main)


def _on_cpu(
    index: int, worker: Callable[[], None], url: str, processes: int, machines: int, rank: int
) -> None:
    torch.set_num_threads(max(1, torch.get_num_threads() // processes))
    distributed.init_process_group(
        "gloo", url, world_size=processes * machines, rank=rank * processes + index
    )
    worker()
    distributed.barrier()
    distributed.destroy_process_group()
