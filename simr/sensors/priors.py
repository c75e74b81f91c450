"""What is known of a field before any reading: its mean and its covariance.

A prior writes a field as its mean plus patterns with independent standard normal coefficients.
"""

import copy
import math
from collections.abc import Iterable
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from simr import spectral
from simr.sensors.task import Task
from simr.spectral import Shape

#: The most numbers that a POD is computed from, 1 GiB, and the most snapshots.
_MOST_VALUES, _MOST_SNAPSHOTS = 2**28, 4096
#: A stationary covariance is looked up in a table with at least this many entries a side. Between
#: entries, a wave k then gets a relative error of (k / 460)² at most.
_TABLE = 1024


class Prior(nn.Module):
    """The mean and the covariance of fields `(channels, y, x)`.

    `rest` is the variance at each point that the patterns leave out.
    """

    centre: Tensor
    rest: Tensor

    def __init__(self, channels: int, shape: Shape) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(channels, *shape))
        self.register_buffer("rest", torch.zeros(channels, *shape))

    def __len__(self) -> int:
        """The number of patterns."""
        raise NotImplementedError

    def learn(self, batches: Iterable[Tensor]) -> None:
        """Take the statistics from batches of fields."""
        raise NotImplementedError

    def measure_rest(self, fields: Tensor) -> None:
        """Set `rest` from fields that `learn` has not seen."""

    def synthesize(self, coefficients: Tensor) -> Tensor:
        """The sum of the patterns, `(batch, channels, y, x)`, from `(batch, pattern)`."""
        raise NotImplementedError

    def analyse(self, fields: Tensor) -> Tensor:
        """The adjoint of `synthesize`."""
        raise NotImplementedError

    def covariance(self, task: Task) -> Tensor:
        """The covariance of the patterns' flattened readings."""
        raise NotImplementedError

    def roughened(self, share: float) -> Self:
        """A prior for an estimate's error, with this share of the rms.

        An estimate gets the large scales, so its error is in the weak patterns.
        """
        raise NotImplementedError

    def _weighted(self, name: str, factors: Tensor, share: float) -> Self:
        """A copy in which one buffer is multiplied by `factors`, and has a share of its norm."""
        own, other = self.get_buffer(name), copy.copy(self)
        new = own * factors
        other._buffers = self._buffers | {name: new * share * own.norm() / (new.norm() + 1e-12)}
        return other


class Stationary(Prior):
    """A covariance that is the same at every point of a periodic grid: a power spectrum.

    The patterns are Hartley's waves, cos k·x + sin k·x, times the rms amplitude at k.
    """

    amplitude: Tensor

    def __init__(self, channels: int, shape: Shape) -> None:
        super().__init__(channels, shape)
        self.register_buffer("amplitude", torch.ones(channels, *shape))

    def __len__(self) -> int:
        return self.amplitude.numel()

    def squares(self) -> Tensor:
        """Each pattern's k², `(y, x)`."""
        ky, kx = (spectral.frequencies(size, self.centre) for size in self.centre.shape[1:])
        return ky[:, None] ** 2 + kx**2

    def learn(self, batches: Iterable[Tensor]) -> None:
        powers = [torch.fft.fft2(b, norm="ortho").abs().square().mean(0) for b in batches]
        self.amplitude.copy_(torch.stack(powers).mean(0).sqrt())

    def synthesize(self, coefficients: Tensor) -> Tensor:
        return _hartley(coefficients.unflatten(-1, self.amplitude.shape) * self.amplitude)

    def analyse(self, fields: Tensor) -> Tensor:
        return (_hartley(fields) * self.amplitude).flatten(-3)

    def covariance(self, task: Task) -> Tensor:
        """Linear interpolation in a table keeps it positive definite, and exact on the grid."""
        rows, columns = (size * math.ceil(_TABLE / size) for size in task.domain.shape)
        table = spectral.resample(torch.fft.ifft2(self.amplitude**2).real, (rows, columns))
        table = F.pad(table[None], (0, 1, 0, 1), "circular")
        places = (task.indices / torch.tensor(task.domain.shape) % 1).flip(1).to(table)
        apart = ((places + 1)[:, None] - places).frac_().mul_(2).sub_(1)
        return torch.block_diag(*F.grid_sample(table, apart[None], align_corners=True)[0])

    def roughened(self, share: float) -> Self:
        return self._weighted("amplitude", (self.squares() + 4).sqrt(), share)


def _hartley(values: Tensor) -> Tensor:
    """The orthogonal Hartley transform, which is real and its own inverse."""
    spectrum = torch.fft.fft2(values, norm="ortho")
    return spectrum.real - spectrum.imag


class Pod(Prior):
    """The snapshots' own covariance, as the first `rank` modes of their POD."""

    modes: Tensor

    def __init__(self, channels: int, shape: Shape, rank: int) -> None:
        super().__init__(channels, shape)
        self.register_buffer("modes", torch.eye(rank, self.centre.numel()))

    def __len__(self) -> int:
        return len(self.modes)

    def learn(self, batches: Iterable[Tensor]) -> None:
        kept: list[Tensor] = []
        for batch in batches:
            kept.extend(batch.flatten(1))
            if len(kept) >= min(_MOST_SNAPSHOTS, _MOST_VALUES // self.centre.numel()):
                break
        snapshots = torch.stack(kept)
        self.centre.copy_(snapshots.mean(0).view_as(self.centre))
        snapshots = (snapshots - self.centre.flatten()) / len(snapshots) ** 0.5
        rank = min(len(self.modes), *snapshots.shape)
        values, axes = leading_axes(snapshots, rank, spare=0)
        self.modes.zero_()[:rank] = values[:, None] * axes

    def measure_rest(self, fields: Tensor) -> None:
        unit, new = F.normalize(self.modes), (fields - self.centre).flatten(1).nan_to_num()
        self.rest.copy_((new - new @ unit.T @ unit).square().mean(0).view_as(self.rest))

    def synthesize(self, coefficients: Tensor) -> Tensor:
        return (coefficients @ self.modes).unflatten(-1, self.centre.shape)

    def analyse(self, fields: Tensor) -> Tensor:
        return fields.flatten(-3) @ self.modes.T

    def design(self, task: Task) -> Tensor:
        """The readings of each pattern, `(reading, pattern)`."""
        return task.observe(self.modes.unflatten(-1, self.centre.shape)).flatten(1).T

    def covariance(self, task: Task) -> Tensor:
        design = self.design(task)
        return design @ design.T

    def roughened(self, share: float) -> Self:
        ranks = torch.arange(1, len(self) + 1).to(self.modes)
        return self._weighted("modes", ranks.sqrt()[:, None], share)


def leading_axes(matrix: Tensor, rank: int, spare: int = 64) -> tuple[Tensor, Tensor]:
    """The largest singular values, and their right vectors as rows, by a seeded random search.

    It is exact if `rank` and `spare` together reach the matrix's size.
    """
    with torch.random.fork_rng():
        torch.manual_seed(0)
        _, values, vectors = torch.svd_lowrank(matrix, min(rank + spare, *matrix.shape))
    return values[:rank], vectors.T[:rank]
