"""Several processes under `torchrun`. Without it, everything here acts as one process alone."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import Tensor, nn
from torch import distributed as dist
from torch.nn.parallel import DistributedDataParallel


def is_main() -> bool:
    """Whether this is the process that reports and writes files."""
    return os.environ.get("RANK", "0") == "0"


def join(device: torch.device) -> None:
    """Connect to the other processes, if torchrun started any."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized():
        backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
        # The others wait this long while the first simulates, scores or draws.
        dist.init_process_group(backend, timeout=timedelta(hours=6))
        atexit.register(dist.destroy_process_group)


def place() -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


def total(value: Tensor) -> Tensor:
    """The sum of a value over all processes, in place."""
    if dist.is_initialized():
        dist.all_reduce(value)
    return value


def wait() -> None:
    """Return once all processes have come here.

    NCCL only queues its work on a GPU, so they meet through a tensor on the CPU.
    """
    total(torch.zeros(1))


@contextmanager
def main_first() -> Iterator[None]:
    """Run a block in the first process, and only then in the others, which find what it wrote."""
    if not is_main():
        wait()
    yield
    if is_main():
        wait()


def synchronized(module: nn.Module) -> nn.Module:
    """A module whose gradients are averaged over the processes."""
    if not dist.is_initialized():
        return module
    # An ensemble model trains its two networks in turn, and a static graph allows the idle one.
    return DistributedDataParallel(module, broadcast_buffers=False, static_graph=True)
