"""Objectives that learn from sensor readings and the equation alone.

Their only data are windows of readings, `(window, frame, channels, y, x)` on the sensor grid.
This module may not import the simulated data sets or their generator; import-linter checks that.
"""

from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from simr import solver, spectral
from simr.errors import SimrError, require
from simr.flow import Equation
from simr.models import Model
from simr.sensors import Task
from simr.spectral import Shape


def _equation(task: Task, modes: Tensor) -> Equation:
    if task.flow is None:
        raise SimrError("a loss without fine fields needs the flow's equation")
    return Equation(task.flow, modes)


def squared_residual(task: Task, windows: Tensor, gap: float, limit: int) -> Tensor:
    """Equation 7 for fields `(window, frame, channels, y, x)`, over modes up to `limit`.

    It is scaled as a mean square in physical space, over components and frames: one value a window.
    """
    velocity = task.velocity(windows, limit)
    return spectral.mean_square(_equation(task, velocity).residual(velocity, gap)).mean((1, 2))


@dataclass(frozen=True)
class _Windows:
    readings: Tensor
    gap: float
    limit: int

    def __len__(self) -> int:
        return len(self.readings)

    def reconstruct(
        self, model: Model, index: Tensor, shape: Shape | None
    ) -> tuple[Tensor, Tensor]:
        """The readings of some windows, and the model's field for each frame."""
        readings, task = self.readings[index], model.task
        require(
            readings.shape[2:] == (task.channels, *task.coarse),
            f"a label-free loss takes windows of {task.coarse} readings, not "
            f"{tuple(readings.shape)}",
        )
        fields = model(readings.flatten(0, 1), shape, task.sensors.noise * model.scale)
        return readings, fields.unflatten(0, readings.shape[:2])


@dataclass(frozen=True)
class SensorMisfit(_Windows):
    """weight × the mean squared misfit at the sensors. Alone, it is a control with no physics."""

    weight: float

    def misfit(self, task: Task, readings: Tensor, fields: Tensor) -> Tensor:
        return self.weight * (task.observe(fields) - readings).square().mean()

    def loss(self, model: Model, index: Tensor, generator: Generator) -> Tensor:
        return self.misfit(model.task, *self.reconstruct(model, index, None))


@dataclass(frozen=True)
class PhysicsInformed(SensorMisfit):
    """The weighted misfit at the sensors + the mean squared residual (equation 4)."""

    def loss(self, model: Model, index: Tensor, generator: Generator) -> Tensor:
        readings, fields = self.reconstruct(model, index, None)
        misfit = self.misfit(model.task, readings, fields)
        return misfit + squared_residual(model.task, fields, self.gap, self.limit).mean()


@dataclass(frozen=True)
class ResidualNorm(_Windows):
    """The residual's norm alone, for a model that passes through the readings by construction."""

    def loss(self, model: Model, index: Tensor, generator: Generator) -> Tensor:
        size = 2 * self.limit + 2
        _, fields = self.reconstruct(model, index, (size, size))
        return squared_residual(model.task, fields, self.gap, self.limit).sqrt().mean()


@dataclass(frozen=True)
class Forecast(_Windows):
    """For noisy readings, whose differences in time are useless (after Page, 2025).

    The solver advances the first frame's reconstruction. The forecast must match the later
    readings, whose noise is independent of the first frame's, and with `weight` their
    reconstructions.
    """

    weight: float

    def loss(self, model: Model, index: Tensor, generator: Generator) -> Tensor:
        task, size = model.task, 2 * self.limit + 2
        readings, fields = self.reconstruct(model, index, (size, size))
        states = [task.vorticity(fields[:, 0], self.limit)]
        equation, steps = _equation(task, states[0]), max(1, round(self.gap / 0.05))
        for _ in range(readings.shape[1] - 1):
            states.append(solver.integrate(equation, states[-1], self.gap, steps))
        forecast = task.fields(torch.stack(states[1:], 1), (size, size))
        misfit = (task.observe(forecast) - readings[:, 1:]).square().flatten(1).mean(1)
        mismatch = (forecast - fields[:, 1:]).square().flatten(1).mean(1)
        return (misfit + self.weight * mismatch).sqrt().mean() / model.scale
