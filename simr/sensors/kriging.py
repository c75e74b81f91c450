"""Kriging: the best linear estimate of a field from any readings, and its error.

For a prior covariance C and readings y = H x + noise, the mean of x is C Hᵀ(H C Hᵀ + σ² I)⁻¹ y
(Rasmussen and Williams, 2006, section 2.1).
"""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Generator, Tensor

from simr.sensors.priors import Pod, Prior
from simr.sensors.task import Task

#: With less noise, as a share of the readings' rms, rounding in float32 would be amplified.
LEAST_NOISE = 10**-2.5


class Kriging:
    """A prior as the `present` ones of a task's flattened readings see it.

    H C Hᵀ + σ² I is factored by Cholesky's method, and the last three factors are kept.
    """

    def __init__(self, prior: Prior, task: Task, present: Tensor) -> None:
        self.prior, self.task, self.present = prior, task, present
        self._roots: dict[float, Tensor] = {}

    @cached_property
    def _covariance(self) -> Tensor:
        whole = self.prior.covariance(self.task)
        return whole if self.present.all() else whole[self.present][:, self.present]

    def root(self, level: float) -> Tensor:
        """The lower Cholesky factor for noise of this deviation."""
        if level not in self._roots:
            matrix = self._covariance.clone()
            rounding = matrix.trace() * torch.finfo(matrix.dtype).eps
            matrix.diagonal().add_(level**2 + rounding)
            self._roots = dict([*self._roots.items()][-2:]) | {level: torch.linalg.cholesky(matrix)}
        return self._roots[level]

    def _coefficients(self, misfit: Tensor, noise: Tensor) -> Tensor:
        """The patterns' mean coefficients, for a misfit `(batch, present)` and its deviation."""
        weights = misfit.new_zeros(len(misfit), len(self.present))
        for level in noise.unique().tolist():
            rows, root = (noise == level).nonzero(), self.root(level)
            half = torch.linalg.solve_triangular(root, misfit[rows[:, 0]].T, upper=False)
            whole = torch.linalg.solve_triangular(root.T, half, upper=True)
            weights[rows, self.present.nonzero()[:, 0]] = whole.T
        by_channel = weights.unflatten(1, (self.task.channels, -1))
        return self.prior.analyse(self.task.scatter(by_channel, self.prior.centre))

    def mean(self, readings: Tensor, noise: Tensor) -> Tensor:
        """The field for present readings `(batch, present)`, both less the prior's mean."""
        return self.prior.synthesize(self._coefficients(readings, noise.flatten()))

    def step(self, field: Tensor, readings: Tensor, noise: Tensor) -> Tensor:
        """What kriging adds to a field, for its misfit to readings with each one's `noise`."""
        misfit = (readings - self.task.observe(field)).flatten(1)[:, self.present]
        return self.mean(misfit, noise)

    def error(self, noise: Tensor, generator: Generator) -> Tensor:
        """A random draw of the error that a step leaves: its error on a fake truth."""
        coefficients, jitter = (
            torch.randn(len(noise), *shape, generator=generator, device=generator.device).to(noise)
            for shape in ([len(self.prior)], [self.task.channels, *self.task.coarse])
        )
        truth = self.prior.synthesize(coefficients)
        return truth + self.step(truth, noise.view(-1, 1, 1, 1) * jitter, noise)

    @cached_property
    def explained(self) -> Tensor:
        """About how much of the variance at each point the readings explain, `(channels, y, x)`.

        It is the sum of the squared covariances with all sensors, each divided by its own such sum,
        so that a cluster counts once.
        """
        crowding, like = self._covariance.square().sum(1), self.prior.centre
        weights = like.new_zeros(len(self.present)).masked_scatter(self.present, 1 / crowding)
        spike = torch.zeros_like(like).flatten(1).index_fill(1, self.present.new_zeros(1).long(), 1)
        kernel = self.prior.synthesize(self.prior.analyse(spike.view_as(like))) ** 2
        spread = self.task.scatter(weights.view(self.task.channels, -1), like)
        return torch.fft.ifft2(torch.fft.fft2(spread) * torch.fft.fft2(kernel)).real


class PodKriging(Kriging):
    """The same for few patterns and any number of readings, from one factorization for any noise.

    The patterns' readings are U D, with orthonormal columns in U and orthogonal rows in D.
    """

    def __init__(self, prior: Pod, task: Task, present: Tensor) -> None:
        super().__init__(prior, task, present)
        design = prior.design(task)[present]
        exact, tall = design.double(), design.shape[0] > design.shape[1]
        basis, small = torch.linalg.qr(exact) if tall else (None, exact)
        variances, axes = torch.linalg.eigh(small @ small.T)
        self.variances = variances.clamp(min=0).to(design)
        self.directions = (axes.T @ small).to(design)
        self.axes = (axes if basis is None else basis @ axes).to(design)

    def _coefficients(self, misfit: Tensor, noise: Tensor) -> Tensor:
        return (misfit @ self.axes / (self.variances + noise[:, None] ** 2)) @ self.directions

    @cached_property
    def explained(self) -> Tensor:
        unit = torch.nn.functional.normalize(self.directions, eps=LEAST_NOISE)
        return self.prior.synthesize(unit).square().sum(0)


def kriging(prior: Prior, task: Task, present: Tensor) -> Kriging:
    """The way of kriging that suits a prior."""
    if isinstance(prior, Pod):
        return PodKriging(prior, task, present)
    return Kriging(prior, task, present)


def gap_patterns(readings: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """For readings `(batch, reading)`: the rows that miss the same ones, and which are present."""
    patterns, groups = readings.isfinite().unique(dim=0, return_inverse=True)
    for number, present in enumerate(patterns):
        yield (groups == number).nonzero()[:, 0], present
