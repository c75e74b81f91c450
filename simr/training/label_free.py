"""Objectives that learn from sensor readings and the equation alone.

Their only data are windows of readings, `(window, frame, channels, y, x)` on the sensor grid.
This module may not import the simulated data sets or their generator; import-linter checks that.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Generator, Tensor

from simr import solver, spectral
from simr.errors import SimrError, require
from simr.flow import Equation
from simr.models import Model
from simr.sensors import Task
from simr.training.loop import Objective

Kind = Literal["physics-informed", "sensors", "residual-norm", "forecast"]
#: One step of the solver is stable over this time, and the book finds that one Euler step over it
#: trains a network as well as a far shorter one.
SHORT_GAP = 0.05
#: The second paper's residual covers wavenumbers up to 30. Its α = 1e5 weighs the sensors against
#: a residual that is 61² times the physical mean square.
RESIDUAL_LIMIT, SENSOR_WEIGHT = 30, 1e5 / 61**2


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
class LabelFree(Objective):
    """A loss on windows of readings, whose frames are `gap` apart, over modes up to `limit`.

    - "sensors" is `weight` × the mean squared misfit at the sensors: a control with no physics.
    - "physics-informed" adds the mean squared residual to that (equation 4).
    - "residual-norm" is the residual's norm, for a model that passes through the readings anyway.
    - "forecast" is for noisy or distant frames, whose differences are useless (after Page, 2025).
      The solver advances the first frame's reconstruction. The forecast must match the later
      readings, whose noise is independent of the first frame's, and with `weight` their
      reconstructions.
    """

    readings: Tensor
    kind: Kind
    gap: float
    limit: int
    weight: float = 0.0

    def __len__(self) -> int:
        return len(self.readings)

    def typical_readings(self, task: Task) -> Tensor:
        return self.readings[:, 0]

    def loss(self, model: Model, index: Tensor, generator: Generator) -> Tensor:
        readings, task = self.readings[index], model.task
        require(
            readings.shape[2:] == (task.channels, *task.coarse),
            f"a label-free loss takes windows of {task.coarse} readings, not "
            f"{tuple(readings.shape)}",
        )
        # The published loss reads the network's own grid. The others need only their modes.
        published = self.kind in ("sensors", "physics-informed")
        shape = None if published else (2 * self.limit + 2,) * 2
        fields = model(readings.flatten(0, 1), shape, task.sensors.noise * model.scale)
        fields = fields.unflatten(0, readings.shape[:2])
        if self.kind == "forecast":
            return self._forecast_error(task, readings, fields) / model.scale
        if self.kind == "residual-norm":
            return squared_residual(task, fields, self.gap, self.limit).sqrt().mean()
        misfit = self.weight * (task.observe(fields) - readings).square().mean()
        if self.kind == "sensors":
            return misfit
        return misfit + squared_residual(task, fields, self.gap, self.limit).mean()

    def _forecast_error(self, task: Task, readings: Tensor, fields: Tensor) -> Tensor:
        states = [task.vorticity(fields[:, 0], self.limit)]
        equation, steps = _equation(task, states[0]), max(1, round(self.gap / SHORT_GAP))
        for _ in range(readings.shape[1] - 1):
            states.append(solver.integrate(equation, states[-1], self.gap, steps))
        forecast = task.fields(torch.stack(states[1:], 1), spectral.shape_of(fields))
        misfit = (task.observe(forecast) - readings[:, 1:]).square().flatten(1).mean(1)
        mismatch = (forecast - fields[:, 1:]).square().flatten(1).mean(1)
        return (misfit + self.weight * mismatch).sqrt().mean()
