"""How the solver, the spectral layer and a training step grow from 64² to 512²."""

from functools import partial

import torch

from benchmarks.layer import both_ways
from benchmarks.step import stepper
from benchmarks.timing import medians, record
from simr import models, solver, spectral
from simr.data import frozen_test_set
from simr.flow import Equation, Flow
from simr.models.spectral_conv import SpectralConv
from simr.runtime import devices
from simr.sensors import Domain, Sensors, Task


def _at(size: int, device: torch.device) -> dict[str, float]:
    modes = spectral.with_limit(frozen_test_set("re40").modes[:16], size // 3).to(device)
    layer = SpectralConv(64, 16, (size, size), gated=False).to(device)
    fields = torch.randn(2, 4, size, size, 64, device=device).permute(0, 1, 4, 2, 3)
    task = Task(Domain((size, size)), Sensors("vorticity", size // 8), Flow())
    works = {
        "solver": partial(solver.integrate, Equation(Flow(), modes), modes, 0.01, 10),
        "layer": partial(both_ways, layer, *fields),
        "step": stepper(models.build("simr-no", task).to(device), 2, mixed=True),
    }
    with devices.true_float32(), devices.reused_memory():
        # One at a time: after a training step, a small case would find its caches empty.
        return {name: medians({name: w}, device, 5, warm_up=2)[name] for name, w in works.items()}


def main(device: torch.device) -> None:
    """Ten steps of 16 fields; 64 channels and 16 modes at batch 4; SIMR-NO at batch 2."""
    record("scaling", {"rows": {size: _at(size, device) for size in (64, 128, 256, 512)}}, device)
