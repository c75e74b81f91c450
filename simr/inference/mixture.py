"""A probability model of sensor readings alone: a mixture of Gaussians with heavy tails.

It predicts each reading from the others in closed form, for any noise and any gaps. Readings are
normalized, flat and in float64 here, `(snapshot, reading)`, and NaN is a missing one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from simr.sensors import Task
from simr.sensors.priors import leading_axes

#: The degrees of freedom of Student's t. Few, since a burst is several times as large as a calm.
FREEDOM = 6
#: A snapshot is compared with this many of the nearest components. At Re 40, four times as many
#: lower the error of a predicted reading by under 2%.
_NEAREST = 8
#: Rounds of k-means, on this many snapshots a centre, and then of expectation–maximization.
_CENTRE_ROUNDS, _PER_CENTRE, _FULL_ROUNDS = 8, 100, 4
#: A component's variances are cross-validated on this many folds.
_FOLDS = 4
#: A covariance matrix keeps this many axes. A snapshot with gaps costs their square.
_MOST_AXES = 256
#: The smallest variance: that of readings which are stored with four digits.
_TINY = 1e-8
#: The most snapshots that are handled at once, and the most numbers in one array.
BATCH, _LARGEST = 512, 2**24


def symmetries(task: Task | None, count: int) -> tuple[Tensor, Tensor]:
    """The flow's symmetries that map a grid of sensors onto itself; failing those, the identity.

    They are the ones of `flow.apply_symmetry`. Each makes `signs * readings[order]`.

    Returns:
        `order` and `signs`, both `(symmetry, count)` for `count` readings.
    """
    index = torch.arange(count)
    if task is None or task.flow is None or task.sensors.positions:
        return index[None], torch.ones(1, count).double()
    (rows, columns), glides = task.coarse, 2 * task.flow.wavenumber
    orders, signs = [], []
    for turn in (1, -1):
        for glide in range(glides):
            first = rows * (
                (turn - 1) * task.positions[0, 1].item() / (2 * math.pi) + glide / glides
            )
            if not math.isclose(first, round(first), abs_tol=1e-6):
                continue
            mirror = turn * (-1) ** glide
            moved = index.view(-1, rows, columns)[:, (turn * index[:rows] + round(first)) % rows]
            sign = torch.tensor([mirror, turn] if task.channels == 2 else [mirror * turn])
            for shift in range(columns):
                orders.append(moved[..., (mirror * index[:columns] + shift) % columns].flatten())
                signs.append(sign.repeat_interleave(rows * columns))
    return torch.stack(orders), torch.stack(signs).double()


def _log_density(square: Tensor, log_volume: Tensor, count: Tensor | int) -> Tensor:
    """Student's t but for a constant, from the squared Mahalanobis distance and log det C."""
    return -(log_volume + (FREEDOM + count) * torch.log1p(square / FREEDOM)) / 2


@dataclass(frozen=True)
class Gaussian:
    """A mean, the `variances` along orthonormal `axes`, and the variance `rest` across them.

    This is probabilistic PCA (Tipping and Bishop, 1999). `share` is its weight in a mixture.
    """

    centre: Tensor
    axes: Tensor
    variances: Tensor
    rest: Tensor
    share: Tensor

    @classmethod
    def fit(cls, readings: Tensor, weights: Tensor, rank: int) -> "Gaussian":
        """The weighted mean and covariance, with `rank` axes."""
        weights = (weights / weights.sum())[:, None]
        centre = (weights * readings).sum(0)
        _, values, axes = torch.linalg.svd(weights.sqrt() * (readings - centre), False)
        variances = values**2 + _TINY
        rest = variances[rank:].sum() / max(1, len(centre) - rank) + _TINY
        share = torch.tensor(len(readings)).double()
        return cls(centre, axes[:rank], variances[:rank].clamp(min=rest), rest, share)

    @classmethod
    def validated(cls, readings: Tensor, weights: Tensor, rank: int) -> "Gaussian":
        """Like `fit`, with variances that are measured on readings which the axes have not seen."""
        squares, fold = [], torch.arange(len(readings)) * _FOLDS // len(readings)
        for left_out in (fold == number for number in range(_FOLDS)):
            other = cls.fit(readings[~left_out], weights[~left_out], rank)
            offset = readings[left_out] - other.centre
            squares.append(torch.cat([offset @ other.axes.T, offset.norm(dim=1, keepdim=True)], 1))
        variances, total = (weights @ torch.cat(squares) ** 2 / weights.sum()).split([rank, 1])
        rest = (total[0] - variances.sum()) / (readings.shape[1] - rank) + _TINY
        return replace(
            cls.fit(readings, weights, rank), variances=variances.maximum(rest), rest=rest
        )

    @classmethod
    def of(cls, mean: Tensor, covariance: Tensor, floor: float) -> "Gaussian":
        """From a covariance matrix, with the variance `floor` added in every direction."""
        rank = min(_MOST_AXES, len(mean) - 1)
        variances, axes = leading_axes(covariance, rank)
        rest = (covariance.trace() - variances.sum()).clamp(min=0) / (len(mean) - rank)
        return cls(mean, axes, variances + floor + _TINY, rest + floor + _TINY, torch.ones(()))

    def _products(self, a: Tensor, b: Tensor, noise: Tensor) -> Tensor:
        """aᵀC⁻¹b, `(snapshot, level)`, where C includes each level of `noise` in turn."""
        along = a @ self.axes.T
        along = along * (along if a is b else b @ self.axes.T)
        across = (a * b).sum(-1, keepdim=True) - along.sum(-1, keepdim=True)
        return along @ (1 / (self.variances[:, None] + noise**2)) + across / (self.rest + noise**2)

    def _log_volume(self, noise: Tensor) -> Tensor:
        across = (len(self.centre) - len(self.axes)) * (self.rest + noise**2).log()
        return (self.variances[:, None] + noise**2).log().sum(0) + across - 2 * self.share.log()

    def density(self, readings: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The log density of whole readings, and their squared distance, at each noise level."""
        offset = readings - self.centre
        square = self._products(offset, offset, noise)
        return _log_density(square, self._log_volume(noise), len(self.centre)), square

    def best_factor(self, readings: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The largest log density of whole readings in any units, their log, and its variance.

        Setting the derivative of uⁿ p(u y) to zero gives a quadratic in u. The variance is the
        inverse of the curvature there.
        """
        n, centre = len(self.centre), self.centre[None]
        pairs = (readings, readings), (readings, centre), (centre, centre)
        yy, yc, cc = (self._products(a, b, noise) for a, b in pairs)
        a, b, c = FREEDOM * yy + _TINY, (n - FREEDOM) * yc, n * (FREEDOM + cc)
        u = 2 * c / (b + (b**2 + 4 * a * c).sqrt())
        square = (u**2 * yy - 2 * u * yc + cc).clamp(min=0)
        curvature = (FREEDOM + n) * u**2 * yy / (FREEDOM + square) + n - 2 * n**2 / (FREEDOM + n)
        density = _log_density(square, self._log_volume(noise), n) + n * u.log()
        return density, -u.log(), 1 / curvature.clamp(min=1)

    def _posterior(self, readings: Tensor, noise: float) -> tuple[Tensor, Tensor, Tensor]:
        """Regress the readings that are present on the axes.

        Returns the fit, log det C, and W, where (rest + noise²) WᵀW is the fit's covariance.
        """
        present, floor = readings.isfinite(), self.rest + noise**2
        offset, excess = (readings - self.centre).nan_to_num(), self.variances - self.rest
        if present.all():
            root = self.axes * (excess / (excess + floor)).sqrt()[:, None]
            log_volume = (1 + excess / floor).log().sum()
        else:
            loads = self.axes * (excess / floor).sqrt()[:, None]
            gram = (loads * present[:, None]) @ loads.T + torch.eye(len(loads))
            factor = torch.linalg.cholesky(gram)
            root = torch.linalg.solve_triangular(factor, loads, upper=False)
            log_volume = 2 * factor.diagonal(0, 1, 2).log().sum(1)
        fit = (offset[:, None] @ root.mT @ root)[:, 0]
        return fit, log_volume + present.sum(1) * floor.log() - 2 * self.share.log(), root

    def leave_one_out(self, readings: Tensor, noise: float) -> tuple[Tensor, Tensor, Tensor]:
        """For each reading: the log density of the others, and its mean and variance given them."""
        fit, log_volume, root = self._posterior(readings, noise)
        present, floor = readings.isfinite(), self.rest + noise**2
        offset, leverage = (readings - self.centre).nan_to_num(), root.square().sum(-2)
        variance = floor * torch.where(present, 1 / (1 - leverage), 1 + leverage)
        error = present * (offset - fit) / floor * variance
        square = (offset * (offset - fit)).sum(1, keepdim=True) / floor - error**2 / variance
        square, others = square.clamp(min=0), present.sum(1, keepdim=True) - present.double()
        return (
            _log_density(square, log_volume[:, None] - present * variance.log(), others),
            torch.where(present, readings - error, self.centre + fit),
            variance * (FREEDOM + square) / (FREEDOM + others),
        )


class Prediction(NamedTuple):
    """Estimates, and their standard deviations."""

    mean: Tensor
    spread: Tensor


@dataclass(frozen=True)
class Mixture:
    """Gaussians, each of which also stands for its copies under `symmetries`."""

    parts: tuple[Gaussian, ...]
    order: Tensor
    signs: Tensor

    @classmethod
    def of(cls, part: Gaussian) -> "Mixture":
        """One Gaussian, with no symmetry."""
        return cls((part,), *symmetries(None, len(part.centre)))

    @classmethod
    def fit(
        cls, readings: Tensor, count: int, rank: int, task: Task | None, generator: Generator
    ) -> "Mixture":
        """Up to `count` components of `rank` axes, by k-means and expectation–maximization."""
        whole = Gaussian.fit(readings, torch.ones(len(readings)).double(), rank)
        if count == 1:
            return cls.of(whole)
        shuffled = readings[torch.randperm(len(readings), generator=generator)]
        parts = tuple(replace(whole, centre=seed) for seed in shuffled[:count])
        mixture = cls(parts, *symmetries(task, readings.shape[1]))
        for _ in range(_CENTRE_ROUNDS):
            part, _, moved = mixture._nearest(shuffled[: _PER_CENTRE * count], 1)
            parts = tuple(replace(whole, centre=moved[part == k].mean(0)) for k in part.unique())
            mixture = replace(mixture, parts=parts)
        for _ in range(_FULL_ROUNDS - 1):
            mixture = mixture.refitted(readings, final=False)
        return mixture.refitted(readings)

    def refitted(self, readings: Tensor, final: bool = True) -> "Mixture":
        """Fit each component to the readings that it explains best, and drop those with too few.

        The weights are those of Student's t (Peel and McLachlan, 2000). The last of several
        components is fitted to the readings that the others explain worst, so that events which
        are too rare for a component of their own still have one. A `final` fit cross-validates.
        """
        rank, (*others, _) = len(self.parts[0].axes), self.parts
        if not others:
            return self.of(Gaussian.fit(readings, readings.new_ones(len(readings)), rank))
        usual, found = replace(self, parts=tuple(others)), []
        for batch in readings.split(BATCH):
            part, _, moved = usual._nearest(batch)
            density, square = usual._each(part, moved, Gaussian.density, torch.zeros(1))
            best = torch.arange(len(batch)), density[..., 0].argmax(1)
            found.append((part[best], moved[best], square[best][:, 0], density[best][:, 0]))
        part, moved, square, density = map(torch.cat, zip(*found, strict=True))
        counts, weights = part.bincount(), 1 / (FREEDOM + square)
        kept = (counts >= min(2 * rank, int(counts.max()))).nonzero()[:, 0]
        fit = Gaussian.validated if final else Gaussian.fit
        parts = [fit(moved[part == k], weights[part == k], rank) for k in kept]
        rare = moved[density.argsort()[: 3 * rank].sort().values]
        return replace(self, parts=(*parts, fit(rare, rare.new_ones(len(rare)), rank)))

    def widened(self, variance: float) -> "Mixture":
        """The same with `variance` added in every direction."""
        parts = (
            replace(part, variances=part.variances + variance, rest=part.rest + variance)
            for part in self.parts
        )
        return replace(self, parts=tuple(parts))

    @cached_property
    def centres(self) -> Tensor:
        """Every copy of every component's mean, `(component × symmetry, reading)`."""
        copies = torch.stack([part.centre for part in self.parts])[:, None] * self.signs
        return copies.gather(2, self.order.argsort(1).expand_as(copies)).flatten(0, 1).float()

    def _nearest(self, readings: Tensor, count: int = _NEAREST) -> tuple[Tensor, Tensor, Tensor]:
        """The nearest components, the symmetry that leads to each, and the readings after it.

        They are ranked as if each were a ball, with its own total variance.
        """
        known, present = readings.nan_to_num().float(), readings.isfinite()
        distance = torch.addmm(known.square().sum(1, True), known, self.centres.T, alpha=-2)
        distance += present[: 1 if present.all() else None].float() @ self.centres.T**2
        total = torch.stack([part.variances.sum() + _TINY for part in self.parts]).float()
        total = total.repeat_interleave(len(self.order))
        distance = distance.div_(total).add_(total.log())
        nearest = distance.topk(min(count, len(total)), largest=False).indices
        part, symmetry = nearest // len(self.order), nearest % len(self.order)
        order = self.order[symmetry]
        moved = readings.gather(1, order.flatten(1)).view_as(order) * self.signs[symmetry]
        return part, symmetry, moved

    def _each(
        self, part: Tensor, moved: Tensor, method: Callable[..., tuple[Tensor, ...]], noise: object
    ) -> list[Tensor]:
        """The results of a method of `Gaussian`, each `(snapshot, nearest, ...)`."""
        sizes = part.flatten().bincount().tolist()
        order = part.flatten().argsort()
        groups = zip(self.parts, moved.flatten(0, 1)[order].split(sizes), strict=False)
        results = [method(gaussian, rows, noise) for gaussian, rows in groups if len(rows)]
        back = order.argsort().view_as(part)
        return [torch.cat(result)[back] for result in zip(*results, strict=True)]

    def density(self, readings: Tensor, levels: Tensor) -> tuple[Tensor, Tensor]:
        """The log density of whole readings, and their log mean squared distance.

        Both are `(snapshot, level)`, for each of the noise `levels`.
        """
        part, _, moved = self._nearest(readings)
        density, square = self._each(part, moved, Gaussian.density, levels)
        square = (density.softmax(1) * square).sum(1) / readings.shape[1]
        return density.logsumexp(1), square.clamp(min=_TINY).log()

    def excess(self, readings: Tensor, noise: float) -> Prediction:
        """The log of the factor by which each whole snapshot is too large for its pattern."""
        part, _, moved = self._nearest(readings)
        level = torch.tensor([noise]).double()
        density, logs, variances = self._each(part, moved, Gaussian.best_factor, level)
        mean, square = ((density.softmax(1) * x).sum((1, 2)) for x in (logs, logs**2 + variances))
        return Prediction(mean, (square - mean**2).sqrt())

    def predict(self, readings: Tensor, noise: float) -> Prediction:
        """Each reading, present or missing, from the snapshot's other readings."""
        mean, spread = torch.empty_like(readings), torch.empty_like(readings)
        whole = readings.isfinite().all(1)
        few = max(1, _LARGEST // (1 + _NEAREST * self.parts[0].axes.numel()))
        batches = [*whole.nonzero()[:, 0].split(BATCH), *(~whole).nonzero()[:, 0].split(few)]
        for rows in filter(len, batches):
            part, symmetry, moved = self._nearest(readings[rows])
            density, means, variances = self._each(part, moved, Gaussian.leave_one_out, noise)
            back = self.order.argsort(1)[symmetry]
            weights = density.gather(2, back).softmax(1)
            means = (means * self.signs[symmetry]).gather(2, back)
            mean[rows] = (weights * means).sum(1)
            variances = variances.gather(2, back) + (means - mean[rows, None]) ** 2
            spread[rows] = (weights * variances).sum(1).sqrt()
        return Prediction(mean, spread)

    def arrays(self) -> dict[str, Tensor]:
        """What to store, with a first axis for the components. The axes are kept in float16."""
        stacked = {
            field.name: torch.stack([getattr(part, field.name) for part in self.parts]).float()
            for field in fields(Gaussian)
        }
        symmetry = {"order": self.order.int(), "signs": self.signs.to(torch.int8)}
        return stacked | symmetry | {"axes": stacked["axes"].half()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Tensor]) -> "Mixture":
        """The inverse of `arrays`."""
        stacked = {field.name: arrays[field.name].double() for field in fields(Gaussian)}
        stacked["axes"] = torch.linalg.qr(stacked["axes"].mT).Q.mT
        parts = tuple(Gaussian(*values) for values in zip(*stacked.values(), strict=True))
        return cls(parts, arrays["order"].long(), arrays["signs"].double())
