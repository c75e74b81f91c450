"""Compiles a kernel on first use, with the C compiler that `CC` names, by default `cc`."""

import ctypes
import os
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import torch
from torch import Tensor


@cache
def _library(name: str) -> ctypes.CDLL | None:
    source = Path(__file__).with_name(f"{name}.c")
    build = [*shlex.split(os.environ.get("CC", "cc")), "-O2", "-march=native", "-shared", "-fPIC"]
    for threading in (["-fopenmp"], []):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            target = str(Path(folder) / f"{name}.so")
            try:
                command = [*build, *threading, str(source), "-o", target, "-lm"]
                subprocess.run(command, check=True, capture_output=True)
                return ctypes.CDLL(target)
            except (OSError, subprocess.CalledProcessError):
                continue
    return None


def works(name: str) -> bool:
    """Whether `<name>.c` builds and loads on this machine."""
    return _library(name) is not None


def call(name: str, function: str, *arguments: Tensor | int | None) -> None:
    """Call a function of `<name>.c` on contiguous tensors and integers, with torch's threads."""
    values = [ctypes.c_void_p(a.data_ptr()) if isinstance(a, Tensor) else a for a in arguments]
    if getattr(_library(name), function)(*values, torch.get_num_threads()):
        raise MemoryError
