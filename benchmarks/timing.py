"""What the benchmarks share: a stopwatch, and the file in which their figures are kept."""

import json
import sys
import time
from collections.abc import Callable, Mapping
from importlib import metadata
from pathlib import Path
from resource import struct_rusage
from statistics import median
from typing import Any

import torch
from torch import Tensor

from simr.runtime import storage

FOLDER = Path(__file__).parent.parent / "runs/speed"
Work = Callable[[], object]


def medians(
    works: Mapping[str, Work], device: torch.device, rounds: int = 7, warm_up: int = 1
) -> dict[str, float]:
    """Each work's median seconds. They take turns, so that a drift hits all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(warm_up + rounds):
        for name, work in works.items():
            start = time.perf_counter()
            work()
            if device.type == "cuda":
                torch.cuda.synchronize(device)
            seconds[name].append(time.perf_counter() - start)
    return {name: median(values[warm_up:]) for name, values in seconds.items()}


def peak_bytes(usage: struct_rusage) -> int:
    """The peak resident memory of a process."""
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def difference(result: Tensor, reference: Tensor) -> float:
    """‖result − reference‖ / ‖reference‖."""
    return ((result.double() - reference.double()).norm() / reference.double().norm()).item()


def record(name: str, figures: dict[str, Any], device: torch.device, *peers: str) -> None:
    """Print a benchmark's figures, and write them with the hardware and the versions."""
    versions = {peer: metadata.version(peer) for peer in peers}
    content = figures | {"provenance": storage.provenance(device) | versions}
    text = json.dumps(storage.stamp("benchmark", content), indent=1)
    print(text)
    with storage.atomic(FOLDER / f"{name}-{device.type}.json") as scratch:
        scratch.write_text(text + "\n", "utf-8")
