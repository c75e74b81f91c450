"""Running the solver to make data: independent trajectories, and frames that follow a snapshot."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor

from simr import solver, spectral
from simr.errors import require
from simr.flow import Equation, Flow

#: Bounds on `solver.unresolved_fraction`, which is about the relative error of cutting the modes
#: off: for a snapshot, for the grid that a given field ends on, and for following that field.
SNAPSHOT_TOLERANCE, GRID_TOLERANCE, TRAJECTORY_TOLERANCE = 2e-2, 5e-3, 5e-5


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


def needed_limit(flow: Flow) -> float:
    """The wavenumber up to which the flow's statistics need modes: 15 at Re 40, growing as √Re."""
    return max(
        15 * math.sqrt(flow.reynolds * math.sqrt(abs(flow.amplitude)) / 40), 3 * flow.wavenumber
    )


def follow(flow: Flow, modes: Tensor, time: float) -> Tensor:
    """Advance given fields to about 1e-4, on twice their modes if that is what it takes."""
    limit = spectral.limit_of(modes)
    solver.check_resolved(flow, modes, SNAPSHOT_TOLERANCE)
    run = partial(solver.evolve, flow, time=time, tolerance=TRAJECTORY_TOLERANCE)
    try:
        return in_batches(run, modes)
    except solver.UnderResolved:
        finer = in_batches(run, spectral.with_limit(modes, 2 * limit + 1))
    solver.check_resolved(flow, spectral.with_limit(finer, limit), GRID_TOLERANCE)
    return finer


def trajectories(
    flow: Flow, sampling: Sampling, device: torch.device | str = "cpu"
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the indices and modes of snapshots as they are made. Trajectories are contiguous."""
    coarse, length = (
        min(sampling.limit, spectral.rounded_limit(needed_limit(flow))),
        sampling.per_trajectory,
    )

    def run(modes: Tensor, time: float, tolerance: float = math.inf) -> Tensor:
        return in_batches(lambda m: solver.evolve(flow, m, time, solver.STABLE, tolerance), modes)

    def refine(modes: Tensor) -> Tensor:
        return run(spectral.with_limit(modes, sampling.limit), sampling.settle, SNAPSHOT_TOLERANCE)

    generator = torch.Generator().manual_seed(sampling.seed)
    group = 128 if torch.device(device).type == "cpu" else 1024
    for starts in torch.arange(0, sampling.count, length).split(group):
        state = run(random_modes(len(starts), coarse, generator).to(device), sampling.spin_up)
        snapshot = refine(state)
        for frame in range(min(length, sampling.count)):
            if frame and sampling.spacing <= 2 * sampling.settle:
                snapshot = run(snapshot, sampling.spacing, SNAPSHOT_TOLERANCE)
            elif frame:
                state = run(state, sampling.spacing)
                snapshot = refine(state)
            wanted = starts + frame < sampling.count
            yield (starts + frame)[wanted], snapshot.cpu()[wanted]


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
