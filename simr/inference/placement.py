"""Readings from a grid that lies elsewhere in the flow than a model's own."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from simr import spectral
from simr.inference import reconstruction
from simr.inference.screening import Screen
from simr.models import Model
from simr.models.sensornet import reverse
from simr.sensors import Task
from simr.spectral import Shape

#: The largest offset that `Placement.moved` undoes, in sensor spacings. For re40-sensornet, an
#: eighth raises the error by 15%, a quarter doubles it, and at a half the iteration diverges.
REACH = 0.15
#: The share of the readings' rms by which `Placement.moved` may fall short.
_TOLERANCE = 2e-3


@dataclass(frozen=True)
class Placement:
    """An offset in y, split into a symmetry of the flow, whole rows of sensors, and the rest.

    Any offset in x is a symmetry. In y, half a period of the forcing is one when x is mirrored.

    Args:
        task: The model's task.
        mirrored: Whether the offset has an odd number of those half periods.
        rows: The whole rows that remain after them.
        rest: What then remains, in sensor spacings.
    """

    task: Task
    mirrored: bool = False
    rows: int = 0
    rest: float = 0.0

    @classmethod
    def of(cls, task: Task, offset: float) -> "Placement":
        """For a known flow's sensors that lie `offset` beyond the model's: the smallest rest."""
        assert task.flow is not None
        glides, share = 2 * task.flow.wavenumber, offset / task.domain.lengths[0]
        left = [task.coarse[0] * (share - glide / glides) for glide in range(glides)]
        # Coordinates are often stored with few digits, so a thousandth of a spacing is nothing.
        rests = [round(rows - round(rows), 3) for rows in left]
        glide = min(range(glides), key=lambda glide: abs(rests[glide]))
        return cls(task, glide % 2 == 1, round(left[glide]) % task.coarse[0], rests[glide])

    @property
    def is_own(self) -> bool:
        """Whether the sensors see the flow as the model's own do."""
        return not (self.mirrored or self.rows or self.rest)

    def _mirror(self, values: Tensor) -> Tensor:
        """x → −x about the first column, which changes the sign of ω and of u."""
        signs = values.new_tensor([-1, 1][: self.task.channels])[:, None, None]
        return signs * reverse(values, -1) if self.mirrored else values

    def arranged(self, readings: Tensor) -> Tensor:
        """Readings `(..., channels, y, x)` with the order and the signs of the model's grid."""
        return (
            self._mirror(readings).roll(self.rows, -2).flatten(-2).unflatten(-1, self.task.coarse)
        )

    def moved(self, network: Model, screen: Screen, readings: Tensor) -> Tensor:
        """What the model's own sensors would have read, given arranged readings `rest` away.

        The reconstruction's change between the two places is added to the readings, and that is
        repeated. Each round shrinks the error by π × rest, for the shortest wave that they hold.
        """
        if not self.rest:
            return readings
        task, screened = self.task, screen(readings)
        there = (-task.origin[0] - self.rest / task.coarse[0], -task.origin[1])
        change = torch.zeros_like(readings)
        for _ in range(round(math.log(_TOLERANCE) / math.log(math.pi * abs(self.rest)))):
            filled = replace(screen, bound=math.inf)(screened.readings + change).filled
            field = reconstruction.predict(network, filled, 0.0, network.grid)
            change = task.observe(field) - spectral.resample(field, task.coarse, origin=there)
        return readings + change * screened.readings.isfinite()

    def restored(self, fields: Tensor, shape: Shape) -> Tensor:
        """The model's fields on a grid of `shape`, which lies to the readings as its own does."""
        y = -(self.rows + self.rest) / self.task.coarse[0]
        x = 2 * self.task.origin[1] * self.mirrored
        return spectral.resample(self._mirror(fields), shape, origin=(y, x))
