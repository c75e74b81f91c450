"""The compiled advection term (`advection.c`), for float32 on a CPU.

It is built on first use with the C compiler that `CC` names, by default `cc`. Where that fails,
`flow.Equation` computes the same term in torch, several times more slowly.
"""

import ctypes
import os
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from simr import spectral


@cache
def _library() -> ctypes.CDLL | None:
    source = Path(__file__).with_name("advection.c")
    build = [*shlex.split(os.environ.get("CC", "cc")), "-O2", "-march=native", "-shared", "-fPIC"]
    for threading in (["-fopenmp"], []):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            target = str(Path(folder) / "advection.so")
            try:
                command = [*build, *threading, str(source), "-o", target, "-lm"]
                subprocess.run(command, check=True, capture_output=True)
                library = ctypes.CDLL(target)
            except (OSError, subprocess.CalledProcessError):
                continue
        library.advect.argtypes = [*[ctypes.c_void_p] * 3, ctypes.c_long, *[ctypes.c_int] * 3]
        return library
    return None


def suits(modes: Tensor) -> bool:
    """Whether the kernel is at hand and faster. It always pays for 16 fields."""
    size, count = spectral.product_grid(spectral.limit_of(modes)), modes.shape[:-2].numel()
    worthwhile = size <= 64 or (count >= 4 and size <= 512)
    return worthwhile and modes.is_cpu and modes.dtype == torch.complex64 and bool(_library())


def _call(modes: Tensor, gradient: Tensor | None) -> Tensor:
    library, limit, out = _library(), spectral.limit_of(modes), torch.empty_like(modes)
    assert library is not None
    pointers = modes.data_ptr(), None if gradient is None else gradient.data_ptr(), out.data_ptr()
    sizes = modes.shape[:-2].numel(), limit, spectral.product_grid(limit), torch.get_num_threads()
    if library.advect(*pointers, *sizes):
        raise MemoryError
    return out


class _Advection(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, modes: Tensor) -> Tensor:
        ctx.save_for_backward(modes)
        return _call(modes, None)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _call(ctx.saved_tensors[0], _plain(gradient))


def _plain(modes: Tensor) -> Tensor:
    return modes.resolve_conj().resolve_neg().contiguous()


def advection(modes: Tensor) -> Tensor:
    """The modes of −u·∇ω, differentiable once. Call it only where `suits` holds."""
    return _Advection.apply(_plain(modes))
