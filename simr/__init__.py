"""Super-resolution of two-dimensional turbulence.

`Flow`, `solver`, `models` and `metrics` are the library. Each command of `simr` is also the
function of the same name here, which takes files or arrays, and returns an array where it is given
no output path. Names load on first use, since torch is slow to import.
"""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

_MODULES = ("solver", "models", "metrics", "spectral", "data", "evaluation")
_HOMES = {
    "Flow": "flow",
    **dict.fromkeys(("Domain", "Sensors", "Task"), "sensors"),
    "SimrError": "errors",
    "Layout": "files",
    "TrainedModel": "inference.trained",
    "Benchmark": "commands.benchmark",
    "reproduce": "book.pipeline",
    "promote": "book.promotion",
    **{
        name: f"commands.{name}"
        for name in ("simulate", "sample", "reconstruct", "assimilate", "train", "score", "inspect")
    },
}
__all__ = [*_MODULES, *_HOMES]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"simr.{name}")
    if name not in _HOMES:
        raise AttributeError(f"simr has no attribute {name!r}")
    return getattr(import_module(f"simr.{_HOMES[name]}"), name)
