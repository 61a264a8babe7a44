"""The processes of one launch, which may be on machines that share no folder."""

import io
from typing import Any

import torch
from torch import distributed

_on_each_machine = 1


def set_processes_per_machine(count: int) -> None:
    global _on_each_machine
    _on_each_machine = count


def shard() -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


def writes_files() -> bool:
    """True for one process on each machine, as each machine's DVC expects the stage's outputs."""
    return shard()[0] % _on_each_machine == 0


def sent_by(rank: int, value: Any) -> Any:
    """That process's `value`, of tensors and plain containers, on the CPU. Every process must call this."""
    packed = io.BytesIO()
    if shard()[0] == rank:
        torch.save(value, packed)
    message = [packed.getvalue()]  # a pickled tensor would land on the sender's GPU
    distributed.broadcast_object_list(message, rank)
    return torch.load(io.BytesIO(message[0]), map_location="cpu", weights_only=True)
