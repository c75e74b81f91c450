"""Objectives that learn from fine fields. Those that do without are in `label_free`."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

import torch
from torch import Generator, Tensor

from simr import metrics, spectral
from simr.models.base import Example, Model
from simr.sensors import Task, add_noise
from simr.training.loop import Objective

#: The share of examples that get `extra_noise`.
_NOISY_SHARE = 0.25
#: Settings and error bars are fitted to validation fields of about this many numbers in all.
_TUNING_VALUES = 2**22


class Fields(Protocol):
    """A source of fine fields, `(batch, channels, y, x)`. NaN is a value that is not known."""

    #: What stands in for unknown values where a field must be whole, or None if there are none.
    filler: Tensor | None

    def __len__(self) -> int: ...

    def __call__(self, index: Tensor, generator: Generator) -> Tensor: ...

    def typical(self) -> Iterator[Tensor]:
        """Batches of whole fields that show the source's statistics."""


@dataclass(frozen=True)
class Scatter:
    """New random sensors for a `share` of the batches, from `fewest` to `most` of them."""

    fewest: int
    most: int
    share: float = 1.0

    def positions(self, task: Task, generator: Generator) -> Tensor | None:
        """A uniform layout whose size is log-uniform, or None for the task's own sensors."""
        chance, size = torch.rand(2, generator=generator, device=generator.device).tolist()
        if chance >= self.share:
            return None
        count, domain = round(self.fewest * (self.most / self.fewest) ** size), task.domain
        places = torch.rand(count, 2, generator=generator, device=generator.device).cpu().double()
        start, lengths, shape = places.new_tensor([domain.start, domain.lengths, domain.shape])
        return (start + places * lengths * (1 - (not domain.periodic) / shape)).flip(1)


@dataclass(frozen=True)
class Supervised(Objective):
    """The mean squared error in normalized units, or the mean relative L2 error.

    Readings get the task's noise. With `extra_noise`, a quarter of them get a random level up to
    that fraction of their rms instead. The model is told the level. With `scatter`, a batch shares
    its level as it does its layout, so that kriging factors one matrix.
    """

    fields: Fields
    measure: Literal["mse", "rel_l2"] = "mse"
    extra_noise: float = 0.0
    scatter: Scatter | None = None

    def __len__(self) -> int:
        return len(self.fields)

    def example(self, model: Model, index: Tensor, generator: Generator) -> Example:
        """Some fields and their readings."""
        truth = self.fields(index, generator)
        positions = self.scatter.positions(model.task, generator) if self.scatter else None
        model = model if positions is None else model.at(positions)
        draws = 1 if self.scatter else len(index)
        chance, level = torch.rand(2, draws, 1, 1, 1, generator=generator, device=index.device)
        extra = ((chance < _NOISY_SHARE) * level * self.extra_noise).expand(len(index), 1, 1, 1)
        sigma = extra.clamp(min=model.task.sensors.noise) * model.scale
        filler, observe = self.fields.filler, model.task.observe
        readings = observe(truth if filler is None else truth.where(truth.isfinite(), filler))
        if filler is not None and model.flexible and not model.training:
            # A scattered sensor is missing if unknown values would be a tenth of its reading.
            readings = readings.where(observe(truth.isnan().to(truth)).abs() < 0.1, math.nan)
        return Example(model, truth, add_noise(readings, sigma, generator), sigma)

    def examples(self, model: Model, most: float = math.inf) -> Iterator[Example]:
        """All fields, or about `most` evenly spread ones, with the same noise every time."""
        device, every = model.scale.device, max(1, int(len(self) / most))
        generator = Generator(device).manual_seed(0)
        for index in torch.arange(0, len(self), every, device=device).split(16):
            yield self.example(model, index, generator)

    def loss(self, model: Model, index: Tensor, generator: Generator) -> Tensor:
        model, truth, readings, sigma = self.example(model, index, generator)
        prediction = model(readings, spectral.shape_of(truth), sigma)
        if self.measure == "mse":
            return metrics.mse(prediction / model.scale, truth / model.scale).mean()
        return metrics.rel_l2(prediction - model.mean, truth - model.mean).mean()

    def typical_readings(self, task: Task) -> Tensor:
        return torch.cat([task.observe(fields).clone() for fields in self.fields.typical()])

    def _tuning(self, model: Model) -> list[Example]:
        return list(
            self.examples(model, max(16, _TUNING_VALUES / math.prod(model.task.domain.shape)))
        )

    def teach(self, model: Model) -> None:
        noise = model.task.sensors.noise
        model.noise_range = (noise, max(noise, self.extra_noise, model.noise_range[1]))
        model.learn(self.fields.typical())

    def tune(self, model: Model) -> None:
        if model.flexible:
            model.tune(self._tuning(model))

    def calibrate(self, model: Model) -> None:
        if model.flexible:
            model.calibrate(self._tuning(model))


@dataclass(frozen=True)
class Ensemble(Supervised):
    """The fair CRPS of four members, at the grid points and in Fourier modes.

    Pointwise scores do not see a member's texture. The modes do, once each is scaled by the rms
    that the members' error has in it.
    """

    def loss(self, model: Model, index: Tensor, generator: Generator) -> Tensor:
        model, truth, readings, sigma = self.example(model, index, generator)
        shape = spectral.shape_of(truth)
        errors = model.draw(readings, 4, generator, shape, sigma) - truth
        # Equal weight for easy and hard snapshots would be improper if it used the true error.
        size = errors.detach().var(0).mean((-3, -2, -1), keepdim=True).sqrt()
        errors = errors / (size + 0.02 * model.scale)
        modes = torch.view_as_real(spectral.to_modes(errors, min(shape) * 3 // 8))
        typical = modes.detach().square().mean((0, 1, -1), keepdim=True).sqrt()
        modes = modes / (typical + 1e-3 * typical.mean())
        zero = errors.new_zeros(())
        return metrics.crps(errors, zero).mean() + metrics.crps(modes, zero).mean()


@dataclass(frozen=True)
class Blend(Objective):
    """A loss on labels, plus `factor` times a loss on half as many windows, drawn at random."""

    labelled: Objective
    windows: Objective
    factor: float

    def __len__(self) -> int:
        return len(self.labelled)

    def loss(self, model: Model, index: Tensor, generator: Generator) -> Tensor:
        count = (len(index) + 1) // 2
        drawn = torch.randint(len(self.windows), (count,), generator=generator, device=index.device)
        physics = self.windows.loss(model, drawn, generator)
        return self.labelled.loss(model, index, generator) + self.factor * physics

    def typical_readings(self, task: Task) -> Tensor:
        return self.windows.typical_readings(task)
