"""Kriging: the best linear estimate of a field from any readings, and its error.

A prior writes a field as a sum of patterns with independent standard normal coefficients z. The
readings are then y = A z + noise, where the *design* A holds the readings of each pattern. Given
y, the mean of z is Aᵀ(A Aᵀ + σ² I)⁻¹ y (Rasmussen and Williams, 2006, section 2.1).
"""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn

from simr.sensors.task import Task
from simr.spectral import Shape, frequencies

#: The most numbers that a POD is computed from, 1 GiB, and the most snapshots.
_MOST_VALUES, _MOST_SNAPSHOTS = 2**28, 4096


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

    def design(self, task: Task) -> Tensor:
        """The readings of each pattern, `(reading, pattern)`."""
        raise NotImplementedError

    def roughness(self) -> Tensor:
        """A factor for each pattern that turns this prior into one for an estimate's error.

        The first estimate gets the large scales, so its error is in the weak patterns.
        """
        raise NotImplementedError


class Stationary(Prior):
    """A covariance that is the same at every point of a periodic grid: a power spectrum.

    The patterns are Hartley's waves, cos k·x + sin k·x, times the rms amplitude at k.
    """

    amplitude: Tensor

    def __init__(self, channels: int, shape: Shape) -> None:
        super().__init__(channels, shape)
        self.register_buffer("amplitude", torch.ones(channels, *shape))

    def learn(self, batches: Iterable[Tensor]) -> None:
        powers = [torch.fft.fft2(b, norm="ortho").abs().square().mean(0) for b in batches]
        self.amplitude.copy_(torch.stack(powers).mean(0).sqrt())

    def synthesize(self, coefficients: Tensor) -> Tensor:
        return _hartley(coefficients.unflatten(-1, self.amplitude.shape) * self.amplitude)

    def analyse(self, fields: Tensor) -> Tensor:
        return (_hartley(fields) * self.amplitude).flatten(-3)

    def design(self, task: Task) -> Tensor:
        along_y, along_x = task.weights(self.centre)
        waves = _hartley(along_y[:, :, None] * along_x[:, None, :])
        return torch.block_diag(*((waves * amplitude).flatten(1) for amplitude in self.amplitude))

    def roughness(self) -> Tensor:
        ky, kx = (frequencies(size, self.centre) for size in self.centre.shape[1:])
        return (ky[:, None] ** 2 + kx**2 + 4).sqrt().expand_as(self.centre).flatten()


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
        with torch.random.fork_rng():
            torch.manual_seed(0)
            _, values, vectors = torch.svd_lowrank(snapshots, rank)
        self.modes.zero_()[:rank] = (vectors * values).T

    def measure_rest(self, fields: Tensor) -> None:
        unit, new = (
            nn.functional.normalize(self.modes),
            (fields - self.centre).flatten(1).nan_to_num(),
        )
        self.rest.copy_((new - new @ unit.T @ unit).square().mean(0).view_as(self.rest))

    def synthesize(self, coefficients: Tensor) -> Tensor:
        return (coefficients @ self.modes).unflatten(-1, self.centre.shape)

    def analyse(self, fields: Tensor) -> Tensor:
        return fields.flatten(-3) @ self.modes.T

    def design(self, task: Task) -> Tensor:
        return task.observe(self.modes.unflatten(-1, self.centre.shape)).flatten(1).T

    def roughness(self) -> Tensor:
        return torch.arange(1, len(self.modes) + 1).to(self.modes).sqrt()


class Kriging:
    """The coefficients that readings imply, for one design and any noise.

    The design is factored once, as A = U D with orthonormal columns in U and orthogonal rows in D.
    """

    def __init__(self, design: Tensor) -> None:
        self.design, tall = design, design.shape[0] > design.shape[1]
        exact = design.double()
        basis, small = torch.linalg.qr(exact) if tall else (None, exact)
        variances, axes = torch.linalg.eigh(small @ small.T)
        self.variances = variances.clamp(min=0).to(design)
        self.directions = (axes.T @ small).to(design)
        self.axes = (axes if basis is None else basis @ axes).to(design)

    def mean(self, readings: Tensor, noise: Tensor) -> Tensor:
        """The mean of z, from readings `(batch, reading)` with a deviation `(batch, 1)`."""
        return (readings @ self.axes / (self.variances + noise**2)) @ self.directions

    def error(self, noise: Tensor, generator: torch.Generator) -> Tensor:
        """A random draw of z minus its mean, for each row of `noise`: the error on a fake truth."""
        truth, jitter = (
            torch.randn(len(noise), size, generator=generator, device=generator.device).to(noise)
            for size in reversed(self.design.shape)
        )
        return truth - self.mean(truth @ self.design.T + noise * jitter, noise)


def gap_patterns(readings: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """For readings `(batch, reading)`: the rows that miss the same ones, and which are present."""
    patterns, groups = readings.isfinite().unique(dim=0, return_inverse=True)
    for number, present in enumerate(patterns):
        yield (groups == number).nonzero()[:, 0], present
