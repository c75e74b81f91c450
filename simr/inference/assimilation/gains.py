"""Kriging with a spectrum that follows from the number of sensors, for flows with no model."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from simr import spectral
from simr.sensors import Task
from simr.sensors.kriging import Kriging
from simr.sensors.priors import Stationary


class Spectrum(NamedTuple):
    """A mode's variance of vorticity: k² / (k² + low²) × (1 + k² / high²)^−power.

    `high` is for 1,024 sensors, and grows as their spacing shrinks. The three below were set on
    validation records at Re 1000.
    """

    low: float
    high: float
    power: float

    def prior(self, task: Task, like: Tensor, channels: int) -> Stationary:
        """A prior of unit variance, on the grid that holds modes such as `like`."""
        size = 2 * spectral.limit_of(like) + 2
        prior = Stationary(channels, (size, size)).to(like.device)
        squares, high = prior.squares(), self.high * math.sqrt(math.prod(task.coarse) / 1024)
        variance = squares / (squares + self.low**2) * (1 + squares / high**2) ** -self.power
        variance /= squares.clamp(min=1) ** (channels - 1)
        prior.amplitude.copy_((variance / variance.mean()).sqrt())
        return prior


#: The spectrum of a field, of the search's steps, and of a forecast's error.
FIELD, STEP, FORECAST = Spectrum(1, 5, 1.75), Spectrum(12, 8, 1.25), Spectrum(3, 16, 1.25)


class Gain:
    """Turns a misfit at the sensors into a change of vorticity modes such as `like`.

    Args:
        task: The sensors.
        spectrum: The spectrum of the change.
        like: Modes with the limit and the device to work with.
        present: Which of the flattened readings to use; by default all.
    """

    def __init__(
        self, task: Task, spectrum: Spectrum, like: Tensor, present: Tensor | None = None
    ) -> None:
        self.task, self.limit = task, spectral.limit_of(like)
        every = like.new_ones(task.channels * math.prod(task.coarse), dtype=torch.bool)
        prior = spectrum.prior(task, like, task.channels)
        self.kriging = Kriging(prior, task, every if present is None else present)

    def __call__(self, misfit: Tensor, nugget: float) -> Tensor:
        """The change for a misfit `(batch, reading)`, of which the share `nugget` is noise."""
        noise = misfit.new_full([len(misfit)], math.sqrt(nugget))
        return self.task.vorticity(self.kriging.mean(misfit, noise), self.limit)
