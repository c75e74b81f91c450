"""Running the solver to make data: independent trajectories, and frames that follow a snapshot."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from simr import solver, spectral
from simr.errors import require
from simr.flow import Equation, Flow

#: The largest `solver.unresolved_fraction` for a snapshot, and for following one given field.
SNAPSHOT_TOLERANCE, TRAJECTORY_TOLERANCE = 2e-2, 8e-5
LARGEST_GRID = 4096


@dataclass(frozen=True)
class Sampling:
    """How to draw `count` snapshots with modes up to `limit`.

    Each trajectory starts from its own random field, runs for `spin_up`, and gives `per_trajectory`
    snapshots that are `spacing` apart. Where the flow allows it, long stretches run on a coarser
    grid, and each snapshot then runs for `settle` on the full one, which fills in its small scales.
    """

    count: int
    limit: int
    seed: int = 0
    per_trajectory: int = 1
    spacing: float = 20.0
    spin_up: float = 100.0
    settle: float = 1.0

    def __post_init__(self) -> None:
        require(self.count >= 1, f"the number of snapshots must be 1 or more, not {self.count}")
        require(self.per_trajectory >= 1, "each trajectory must give one snapshot or more")
        require(0 < self.spacing < math.inf, f"the spacing must be positive, not {self.spacing}")


def in_batches(step: Callable[[Tensor], Tensor], modes: Tensor) -> Tensor:
    """Apply `step` to batches that fit a CPU's cache, or fill a GPU."""
    points = 2**24 if modes.is_cuda else 2**18
    size = max(1, points // spectral.product_grid(spectral.limit_of(modes)) ** 2)
    return torch.cat([step(batch) for batch in modes.split(size)])


def random_modes(count: int, limit: int, generator: torch.Generator) -> Tensor:
    """Random vorticity of rms 2 and zero mean, in wavenumbers up to 4."""
    modes = spectral.to_modes(torch.randn(count, 9, 9, generator=generator), 4)
    modes[:, 0, 0] = 0
    return spectral.with_limit(2 * modes / spectral.mean_square(modes).sqrt()[:, None, None], limit)


def spin_up_limit(flow: Flow) -> int:
    """A limit that resolves the flow's statistics: 15 at Re 40, growing as √Re."""
    viscous = 15 * math.sqrt(flow.reynolds * math.sqrt(abs(flow.amplitude)) / 40)
    return (spectral.product_grid(max(math.ceil(viscous), 3 * flow.wavenumber)) - 1) // 3


def trajectories(flow: Flow, sampling: Sampling, device: torch.device | str = "cpu") -> Iterator[Tensor]:
    """Yield vorticity modes `(snapshot, ky, kx)`, a group of trajectories at a time, in order."""
    coarse = min(sampling.limit, spin_up_limit(flow))
    checked = SNAPSHOT_TOLERANCE

    def run(modes: Tensor, time: float, tolerance: float = math.inf) -> Tensor:
        return in_batches(lambda m: solver.evolve(flow, m, time, solver.STABLE, tolerance), modes)

    def refine(modes: Tensor) -> Tensor:
        return run(spectral.with_limit(modes, sampling.limit), sampling.settle, checked)

    generator = torch.Generator().manual_seed(sampling.seed)
    group = sampling.per_trajectory * (128 if torch.device(device).type == "cpu" else 1024)
    for start in range(0, sampling.count, group):
        count = min(group, sampling.count - start)
        state = random_modes(math.ceil(count / sampling.per_trajectory), coarse, generator)
        state = run(state.to(device), sampling.spin_up)
        frames = [refine(state)]
        while len(frames) < min(count, sampling.per_trajectory):
            if sampling.spacing <= 2 * sampling.settle:
                frames.append(run(frames[-1], sampling.spacing, checked))
            else:
                state = run(state, sampling.spacing)
                frames.append(refine(state))
        yield torch.stack(frames, dim=1).flatten(0, 1)[:count]


@dataclass(frozen=True)
class Window:
    """`frames` consecutive frames, `gap` apart, made by one Euler step each or accurately."""

    frames: int = 2
    gap: float = 0.005
    scheme: Literal["euler", "accurate"] = "euler"

    def __post_init__(self) -> None:
        require(self.frames >= 2, f"a window needs two frames or more, not {self.frames}")
        require(0 < self.gap < math.inf, f"the gap must be positive, not {self.gap}")

    def unroll(self, flow: Flow, modes: Tensor) -> Tensor:
        """The windows `(batch, frames, ky, kx)` that start at `modes`."""
        frames = [modes]
        while len(frames) < self.frames:
            if self.scheme == "euler":
                frames.append(solver.euler_step(Equation(flow, modes), frames[-1], self.gap))
            else:
                frames.append(solver.evolve(flow, frames[-1], self.gap, solver.STABLE))
        return torch.stack(frames, dim=1)
