"""Super-resolution of two-dimensional turbulence.

Each command of `simr` is the function of the same name here. A function takes files or arrays,
and returns an array where it is given no output path. Names load on first use, since torch is
slow to import.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "SimrError": "errors",
    "Layout": "files",
    "TrainedModel": "inference.trained",
    "Benchmark": "commands.benchmark",
    "reproduce": "book.pipeline",
    "promote": "book.pipeline",
    **{
        name: f"commands.{name}"
        for name in ("simulate", "sample", "reconstruct", "assimilate", "train", "score", "inspect")
    },
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"simr has no attribute {name!r}")
    return getattr(import_module(f"simr.{_HOMES[name]}"), name)
