"""Simulated data sets, stored as vorticity modes so that they fit any grid and quantity."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch
from torch import Generator, Tensor

from simr import spectral
from simr.data.simulation import Sampling, Window, in_batches, trajectories
from simr.flow import Flow, random_symmetry
from simr.runtime import storage
from simr.sensors import Task
from simr.spectral import Shape

#: Enough fields to show one that is rarer than one in two thousand, as the input check needs.
_TYPICAL = 8000


@dataclass(frozen=True)
class Snapshots:
    """Vorticity modes `(snapshot, ky, kx)`, with every setting that made them."""

    modes: Tensor
    flow: Flow
    sampling: Sampling

    @classmethod
    def simulate(
        cls, flow: Flow, sampling: Sampling, device: torch.device | str = "cpu"
    ) -> "Snapshots":
        """Run the solver."""
        modes = torch.empty(
            sampling.count, 2 * sampling.limit + 1, sampling.limit + 1, dtype=torch.complex64
        )
        first = frozen_test_set(sampling.start).modes if sampling.start else None
        for index, part in trajectories(flow, sampling, device, first):
            modes[index] = part
        return cls(modes, flow, sampling)

    @classmethod
    def load(cls, path: str | Path) -> "Snapshots":
        """Read what `save` wrote."""
        arrays, info = storage.load(Path(path), "data set")
        return cls(
            torch.view_as_complex(arrays["modes"]),
            Flow(**info["flow"]),
            Sampling(**info["sampling"]),
        )

    def save(self, path: Path, provenance: dict[str, object]) -> None:
        """Write the modes and their settings."""
        info = {
            "flow": asdict(self.flow),
            "sampling": asdict(self.sampling),
            "provenance": provenance,
        }
        storage.save(path, "data set", {"modes": torch.view_as_real(self.modes)}, info)

    def first(self, count: int | None) -> "Snapshots":
        """The first `count` snapshots, or all."""
        modes = self.modes[:count]
        return Snapshots(modes, self.flow, replace(self.sampling, count=len(modes)))

    def to(self, device: torch.device) -> "Snapshots":
        """The same snapshots on a device."""
        return replace(self, modes=self.modes.to(device))

    def readings(self, task: Task, window: Window | None = None) -> Tensor:
        """Noise-free readings, `(snapshot, [frame,] channels, y, x)`."""

        def read(modes: Tensor) -> Tensor:
            frames = window.unroll(self.flow, modes) if window else modes
            size = 2 * spectral.limit_of(modes) + 2
            return task.observe(task.fields(frames, (size, size))).clone()

        return in_batches(read, self.modes)


class SimulatedFields:
    """Fields on demand, on a grid of `shape`. With `augment`, each draw is a symmetric copy.

    A coarser grid than the task's keeps the modes that it can hold, and makes training cheaper.
    """

    filler: Tensor | None = None

    def __init__(
        self, modes: Tensor, task: Task, shape: Shape | None = None, augment: bool = False
    ) -> None:
        self.task, self.shape, self.augment = task, shape or task.domain.shape, augment
        limit = min(spectral.limit_of(modes), (min(self.shape) - 1) // 2)
        self.modes = (
            modes if limit == spectral.limit_of(modes) else spectral.with_limit(modes, limit)
        )

    def __len__(self) -> int:
        return len(self.modes)

    def __call__(self, index: Tensor, generator: Generator) -> Tensor:
        modes = self.modes[index]
        if self.augment and self.task.flow:
            modes = random_symmetry(self.task.flow, modes, generator)
        return self.task.fields(modes, self.shape)

    def typical(self) -> Iterator[Tensor]:
        """Symmetric copies of evenly spread fields: about `_TYPICAL`, and ten of each at most."""
        device = self.modes.device
        copies, generator = (
            SimulatedFields(self.modes, self.task, self.shape, True),
            Generator(device).manual_seed(0),
        )
        index = torch.arange(0, len(self), 1 + len(self) // (2 * _TYPICAL), device=device)
        for batch in index.repeat_interleave(min(10, 1 + _TYPICAL // len(index))).split(64):
            yield copies(batch, generator)


def frozen_test_set(name: str) -> Snapshots:
    """The installed test set `re40` or `re34`, or the starts of the test records of `re1000`."""
    return Snapshots.load(storage.ASSETS / "test" / f"{name}.safetensors")
