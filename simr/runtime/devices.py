"""Where a computation runs, and in which precision."""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from simr.errors import SimrError, require

#: Held by the outermost `reused_memory`.
_REUSING = threading.Lock()


def resolve(name: str | torch.device) -> torch.device:
    """The device called `name`, if this machine has it. torchrun gives a process its own GPU."""
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise SimrError(f"unknown device {name!r}; use cpu or cuda") from error
    require(device.type in ("cpu", "cuda"), f"unknown device {name!r}; use cpu or cuda")
    own = device == torch.device("cuda") and "LOCAL_RANK" in os.environ
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if own else device
    present = device.type == "cpu" or (device.index or 0) < torch.cuda.device_count()
    require(present, f"torch finds no device {device} here; use --device cpu")
    if own:
        torch.cuda.set_device(device)
    return device


def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 is native. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def autocast(device: torch.device, mixed: bool) -> torch.autocast:
    """Run convolutions in bfloat16, if that is allowed and native."""
    return torch.autocast(device.type, torch.bfloat16, enabled=mixed and has_bfloat16(device))


@contextmanager
def true_float32() -> Iterator[None]:
    """Keep convolutions and products out of TF32, whose rounding a time derivative would magnify.

    cuDNN may search for its fastest algorithms, unless the user has asked for deterministic ones.
    """
    cudnn: Any = torch.backends.cudnn
    backends = [cudnn.conv, torch.backends.cuda.matmul, torch.backends.mkldnn.matmul]  # type: ignore[attr-defined]
    precisions, benchmark = [backend.fp32_precision for backend in backends], cudnn.benchmark
    try:
        cudnn.benchmark |= not (cudnn.deterministic or torch.are_deterministic_algorithms_enabled())
        for backend in backends:
            backend.fp32_precision = "ieee"
        yield
    finally:
        cudnn.benchmark = benchmark
        for backend, precision in zip(backends, precisions, strict=True):
            backend.fp32_precision = precision


@contextmanager
def reused_memory() -> Iterator[None]:
    """Have glibc keep freed tensors' pages until the block ends.

    It would hand each large one back to the system, and touching fresh pages can cost a training
    step as much as its arithmetic.
    """
    if platform.libc_ver()[0] != "glibc" or not _REUSING.acquire(blocking=False):
        yield
        return
    libc, trim_threshold, mmap_threshold = ctypes.CDLL(None), -1, -3
    libc.mallopt(mmap_threshold, 2**30)
    libc.mallopt(trim_threshold, -1)
    try:
        yield
    finally:  # These are the values that glibc's own adjustment ends at.
        libc.mallopt(mmap_threshold, 2**25)
        libc.mallopt(trim_threshold, 2**26)
        libc.malloc_trim(0)
        _REUSING.release()
