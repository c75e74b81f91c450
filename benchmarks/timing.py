"""What the benchmarks share: a stopwatch, and the file in which their figures are kept."""

import json
import os
import time
from collections.abc import Callable, Mapping
from importlib import metadata
from pathlib import Path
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


def difference(result: Tensor, reference: Tensor) -> float:
    """‖result − reference‖ / ‖reference‖."""
    return ((result.double() - reference.double()).norm() / reference.double().norm()).item()


def record(name: str, figures: dict[str, Any], device: torch.device, *peers: str) -> None:
    """Print a benchmark's figures, and write them with the hardware and the versions."""
    versions = {peer: metadata.version(peer) for peer in peers}
    machine = {"instructions": torch.backends.cpu.get_cpu_capability()}
    content = figures | {"provenance": storage.provenance(device) | machine | versions}
    text = json.dumps(storage.stamp("benchmark", content), indent=1)
    print(text)
    held = "-avx2" if os.environ.get("ATEN_CPU_CAPABILITY") == "avx2" else ""
    with storage.atomic(FOLDER / f"{name}-{device.type}{held}.json") as scratch:
        scratch.write_text(text + "\n", "utf-8")
