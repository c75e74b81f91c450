"""Running the solver to make data: independent trajectories, and frames that follow a snapshot."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from simr import solver, spectral
from simr.errors import require
from simr.flow import Equation, Flow
from simr.solver import in_batches as in_batches

#: Bounds on the rms of the two outermost rings of modes, relative to the whole field's, which is
#: about the error of cutting the modes off: for a snapshot, and for the grid that a field ends on.
SNAPSHOT_TOLERANCE, GRID_TOLERANCE = 2e-2, 5e-3


@dataclass(frozen=True)
class Sampling:
    """How to draw `count` snapshots with modes up to `limit`.

    Each trajectory starts from its own random field, runs for `spin_up`, and gives `per_trajectory`
    snapshots that are `spacing` apart. Where the flow allows it, long stretches run on a coarser
    grid, and each snapshot then runs for `settle` on the full one, which fills in its small scales.
    With `start`, the trajectories start from the fields of that installed test set instead.
    """

    count: int
    limit: int
    seed: int = 0
    per_trajectory: int = 1
    spacing: float = 20.0
    spin_up: float = 100.0
    settle: float = 1.0
    start: str | None = None

    def __post_init__(self) -> None:
        require(self.count >= 1, f"the number of snapshots must be 1 or more, not {self.count}")
        require(self.per_trajectory >= 1, "each trajectory must give one snapshot or more")
        require(0 < self.spacing < math.inf, f"the spacing must be positive, not {self.spacing}")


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


def _checked(flow: Flow, modes: Tensor, tolerance: float = SNAPSHOT_TOLERANCE) -> Tensor:
    """`modes`, if their two outermost rings hold at most `tolerance` of each field."""
    rings = spectral.ring_squares(modes)
    tail = (rings[..., -2:].sum(-1) / rings.sum(-1)).nan_to_num().max().sqrt().item()
    require(
        tail <= tolerance,
        f"under-resolved at Re {flow.reynolds:g}: the smallest scales hold {tail:.1e} of the "
        f"vorticity (at most {tolerance:.0e} is allowed); raise --size or lower --reynolds",
    )
    return modes


def follow(flow: Flow, modes: Tensor, time: float) -> Tensor:
    """Advance fields `(batch, ky, kx)` to 1e-4, if their limit can show both start and end.

    The result has as many modes as that accuracy takes, which may be more or fewer than were given.
    """
    later = solver.advance(flow, _checked(flow, modes), time)
    _checked(flow, spectral.with_limit(later, spectral.limit_of(modes)), GRID_TOLERANCE)
    return later


def trajectories(
    flow: Flow, sampling: Sampling, device: torch.device | str = "cpu", first: Tensor | None = None
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the indices and modes of snapshots as they are made. Trajectories are contiguous.

    They start from the modes `first`, or else from random ones.
    """
    coarse, length = min(sampling.limit, math.ceil(needed_limit(flow))), sampling.per_trajectory

    def run(modes: Tensor, time: float) -> Tensor:
        return solver.evolve(flow, modes, time, solver.STABLE)

    def refine(modes: Tensor) -> Tensor:
        return _checked(flow, run(spectral.with_limit(modes, sampling.limit), sampling.settle))

    generator = torch.Generator().manual_seed(sampling.seed)
    group = 128 if torch.device(device).type == "cpu" else 1024
    for starts in torch.arange(0, sampling.count, length).split(group):
        state = (
            random_modes(len(starts), coarse, generator)
            if first is None
            else first[starts // length]
        )
        state = run(state.to(device), sampling.spin_up)
        snapshot = refine(state)
        for frame in range(min(length, sampling.count)):
            if frame and sampling.spacing <= 2 * sampling.settle:
                snapshot = _checked(flow, run(snapshot, sampling.spacing))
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
