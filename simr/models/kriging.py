"""The linear estimator for any sensors."""

import math
from collections.abc import Iterable, Sequence
from typing import Self

import torch
from torch import Generator, Tensor

from simr import spectral
from simr.errors import require
from simr.models.base import Example, Model
from simr.sensors import Task
from simr.sensors.kriging import LEAST_NOISE, Kriging, gap_patterns, kriging
from simr.sensors.priors import Pod, Prior, Stationary

#: The noise levels among which validation chooses, as fractions of the readings' rms.
_NUGGETS = torch.logspace(math.log10(LEAST_NOISE), 0, 21)
#: Error bars are scaled so that this share of validation errors lies within this many deviations,
#: as it would for a normal distribution.
_COVERAGE, _DEVIATIONS = 0.9, 1.645


class Kriged(Model):
    """Kriging: m + C Hᵀ (H C Hᵀ + σ² I)⁻¹ (y − H m), for readings y = H x + noise.

    The mean m and the covariance C are those of the training fields. σ is the level that does best
    on validation data, since it also stands for all that C leaves out. Sensors may be anywhere,
    and readings may be missing.

    Args:
        task: The grid and the sensors.
        stationary: Take C from the mean power spectrum, on a periodic domain, and not from the
            snapshots' proper orthogonal decomposition (POD).
        rank: The number of POD modes.
        size: The number of points along x on which a periodic field is estimated.
    """

    flexible = draws = True
    nugget: Tensor
    calibration: Tensor

    def __init__(
        self, task: Task, stationary: bool = False, rank: int = 512, size: int | None = None
    ) -> None:
        super().__init__(task)
        require(task.domain.periodic or not (stationary or size), "this needs a periodic domain")
        require(task.sensors.rule == "point", "this model needs point sensors")
        rows, columns = task.domain.shape
        self.grid = (round(size * rows / columns), size) if size else (rows, columns)
        channels = task.channels
        self.prior = (
            Stationary(channels, self.grid) if stationary else Pod(channels, self.grid, rank)
        )
        self.register_buffer("nugget", _NUGGETS[4].clone())
        self.register_buffer("calibration", torch.ones(()))
        self.noise_range = (task.sensors.noise, 1.0)
        self._complete: dict[object, Sequence[Kriging]] = {}

    def at(self, positions: Tensor) -> Self:
        moved = super().at(positions)
        moved._complete = {}
        return moved

    def of_readings(self) -> tuple[Tensor, Tensor]:
        """The mean and the covariance of the flattened, normalized readings, without noise."""
        rest = self.task.observe(self.prior.rest).flatten().clamp(min=0)
        covariance = self.prior.covariance(self.task) + rest.diag()
        return self.task.observe(self.prior.centre).flatten(), covariance

    def _stages(self) -> Sequence[Prior]:
        """The prior of the first step, and then any for later steps."""
        return [self.prior]

    @torch.no_grad()
    def _priors(self, present: Tensor) -> Sequence[Kriging]:
        """The factored prior. That of a complete set of readings is kept."""
        key = (self.scale.device, self.scale.dtype) if present.all() else None
        if key is None or key not in self._complete:
            self._complete[key] = [kriging(prior, self.task, present) for prior in self._stages()]
        return self._complete[key]

    def _estimate(
        self, priors: Sequence[Kriging], readings: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The field, and at each point the factor by which its error exceeds kriging's."""
        field = self.prior.centre + priors[0].step(self.prior.centre, readings, noise)
        return field, self.calibration.expand_as(field)

    def _sigma(self, noise: Tensor) -> Tensor:
        """The nugget, which includes the training noise, with any noise beyond that."""
        return (self.nugget**2 + (noise**2 - self.noise_range[0] ** 2).clamp(min=0)).sqrt()

    def _members(
        self, readings: Tensor, noise: Tensor, members: int, generator: Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """The estimate, and random draws of its error on a first axis."""
        fields = readings.new_empty(len(readings), *self.prior.centre.shape)
        errors = fields.new_empty(members, *fields.shape)
        for rows, present in gap_patterns(readings.flatten(1)):
            priors, sigma = self._priors(present), self._sigma(noise[rows])
            fields[rows], factor = self._estimate(priors, readings[rows], sigma)
            for error in errors:
                assert generator is not None
                white = torch.randn(factor.shape, generator=generator, device=generator.device)
                rest = white.to(factor) * self.prior.rest.sqrt()
                error[rows] = factor * (priors[-1].error(sigma, generator) + rest)
        return fields, errors

    def predict(self, readings: Tensor, noise: Tensor) -> Tensor:
        return self._members(readings, noise, 0)[0]

    def sample(self, readings: Tensor, noise: Tensor, members: int, generator: Generator) -> Tensor:
        fields, errors = self._members(readings, noise, members, generator)
        return fields + errors

    def _own(self, fields: Tensor) -> Tensor:
        """Fine fields as this model sees them."""
        return spectral.resample((fields - self.mean) / self.scale, self.grid)

    def learn(self, batches: Iterable[Tensor]) -> None:
        self.prior.learn(map(self._own, batches))
        self._complete.clear()

    def tune(self, examples: Sequence[Example]) -> None:
        """Choose the nugget, and measure the part of new fields that the POD modes miss."""
        losses = torch.zeros(len(_NUGGETS))
        for model, truth, readings, noise in examples:
            assert isinstance(model, Kriged)
            readings, truth = self.normalized(readings, noise)[0], self._own(truth)
            for rows, present in gap_patterns(readings.flatten(1)):
                first, centre = model._priors(present)[0], self.prior.centre
                levels = _NUGGETS.to(truth)[:, None].expand(-1, len(rows))
                steps = (first.step(centre, readings[rows], level) for level in levels)
                misses = ((centre + step - truth[rows]).nan_to_num() for step in steps)
                losses += torch.stack([miss.flatten(1).norm(dim=1).sum() for miss in misses]).cpu()
        self.nugget.fill_(_NUGGETS[losses.argmin()])
        self.prior.measure_rest(torch.cat([self._own(example.truth) for example in examples]))

    def calibrate(self, examples: Sequence[Example]) -> None:
        """Scale the error bars to the errors on validation data."""
        generator, ratios = Generator(self.scale.device).manual_seed(0), []
        for model, truth, readings, noise in examples:
            assert isinstance(model, Kriged)
            fields, errors = model._members(*self.normalized(readings, noise), 32, generator)
            ratio = (fields - self._own(truth)).abs() / errors.square().mean(0).sqrt()
            ratios.append(ratio[ratio.isfinite()])
        if len(ratio := torch.cat(ratios)):
            self.calibration *= ratio.kthvalue(math.ceil(_COVERAGE * len(ratio)))[0] / _DEVIATIONS
