"""Objectives that learn from fine fields. Those that do without are in `label_free`."""

from dataclasses import dataclass
from typing import Literal, Protocol

import torch
from torch import Generator, Tensor

from simr import metrics, spectral
from simr.models import Model, SensorNet
from simr.sensors import add_noise


class Fields(Protocol):
    """A source of fine fields, `(batch, channels, y, x)`."""

    def __len__(self) -> int: ...

    def __call__(self, index: Tensor, generator: Generator) -> Tensor: ...


@dataclass(frozen=True)
class Supervised:
    """The mean squared error in normalized units, or the mean relative L2 error.

    Readings get the task's noise. With `extra_noise`, a quarter of them get a random level up to
    that fraction of their rms instead. The model is told the level.
    """

    fields: Fields
    measure: Literal["mse", "rel_l2"] = "mse"
    extra_noise: float = 0.0

    def __len__(self) -> int:
        return len(self.fields)

    def examples(
        self, model: Model, index: Tensor, generator: Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Fine fields, their readings, and the standard deviation of each one's noise."""
        truth = self.fields(index, generator)
        chance, level = torch.rand(2, len(index), 1, 1, 1, generator=generator, device=index.device)
        extra = (chance < 0.25) * level * self.extra_noise
        sigma = extra.clamp(min=model.task.sensors.noise) * model.scale
        return truth, add_noise(model.task.observe(truth), sigma, generator), sigma

    def loss(self, model: Model, index: Tensor, generator: Generator) -> Tensor:
        truth, readings, sigma = self.examples(model, index, generator)
        prediction = model(readings, spectral.shape_of(truth), sigma)
        if self.measure == "mse":
            return metrics.mse(prediction / model.scale, truth / model.scale).mean()
        return metrics.rel_l2(prediction - model.mean, truth - model.mean).mean()


@dataclass(frozen=True)
class Ensemble(Supervised):
    """The fair CRPS of four members, at the grid points and in Fourier modes.

    Pointwise scores do not see a member's texture. The modes do, once each is scaled by the rms
    that the members' error has in it.
    """

    def loss(self, model: Model, index: Tensor, generator: Generator) -> Tensor:
        assert isinstance(model, SensorNet)
        truth, readings, sigma = self.examples(model, index, generator)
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
