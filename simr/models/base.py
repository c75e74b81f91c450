"""What every model shares: readings in, a field on any grid out."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Generator, Tensor, nn

from simr import spectral
from simr.errors import require
from simr.sensors import Task
from simr.spectral import Shape


class Example(NamedTuple):
    """Fine fields, their readings, each one's noise, and the model placed at their sensors."""

    model: "Model"
    truth: Tensor
    readings: Tensor
    noise: Tensor


class Model(nn.Module):
    """Maps readings `(batch, channels, y, x)` to fields. Subclasses write `predict`.

    `predict` works in normalized units, (value − mean) / scale, and on its own `grid`,
    whose first point is at `origin`. All channels share one scale, which keeps a velocity's
    divergence zero.
    """

    #: Whether it takes any sensors, through `at`, and missing readings.
    flexible = False
    #: Whether it can `draw` an ensemble.
    draws = False
    mean: Tensor
    scale: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task
        self.grid, self.origin = task.domain.shape, (0.0, 0.0)
        #: The noise levels, as fractions of `scale`, that training has shown to the model.
        self.noise_range = (task.sensors.noise, task.sensors.noise)
        self.architecture = type(self).__name__
        self.options: dict[str, Any] = {}
        self.register_buffer("mean", torch.zeros(task.channels, 1, 1))
        self.register_buffer("scale", torch.ones(()))

    def normalize_to(self, readings: Tensor) -> None:
        """Take the mean and the scale from training readings. A known flow has zero mean."""
        values = readings.double().movedim(-3, 0).flatten(1)
        if self.task.flow is None:
            self.mean.copy_(values.nanmean(1)[:, None, None])
        scale = (values - self.mean.flatten(1).to(values)).square().nanmean().sqrt()
        self.scale.copy_(scale if scale > 0 else torch.ones(()))

    def predict(self, readings: Tensor, noise: Tensor) -> Tensor:
        """The normalized field. `noise` is each sample's noise level, `(batch, 1, 1, 1)`."""
        raise NotImplementedError

    def normalized(self, readings: Tensor, noise: Tensor | float) -> tuple[Tensor, Tensor]:
        """The arguments of `predict`, from readings and a standard deviation in their units."""
        level = readings.new_zeros(len(readings), 1, 1, 1) + noise / self.scale
        return (readings - self.mean) / self.scale, level.clamp(*self.noise_range)

    def physical(self, field: Tensor, shape: Shape | None) -> Tensor:
        """A result of `predict`, in the readings' units and on the grid that was asked for."""
        domain = self.task.domain
        kernel: spectral.Kernel = "fourier" if domain.periodic else "cubic"
        field = field.to(self.scale.dtype)
        field = spectral.resample(
            field, shape or domain.shape, kernel, self.origin, domain.periodic
        )
        return field * self.scale + self.mean

    def forward(
        self, readings: Tensor, shape: Shape | None = None, noise: Tensor | float = 0.0
    ) -> Tensor:
        """The fine field.

        Args:
            readings: `(batch, channels, y, x)` on the sensor grid, in the flow's units.
            shape: The grid to return, by default the task's.
            noise: The standard deviation of the readings' noise, in their units.

        Returns:
            `(batch, channels, y, x)`, in the readings' units.
        """
        return self.physical(self.predict(*self.normalized(readings, noise)), shape)

    def sample(self, readings: Tensor, noise: Tensor, members: int, generator: Generator) -> Tensor:
        """Like `predict`, with an axis of plausible fields in front."""
        raise NotImplementedError

    def draw(
        self,
        readings: Tensor,
        members: int,
        generator: Generator,
        shape: Shape | None = None,
        noise: Tensor | float = 0.0,
    ) -> Tensor:
        """Like `forward`, with an axis of `members` plausible fields in front."""
        require(
            self.draws,
            "this model gives one field, not an ensemble; re40-sensornet, probenet and pod draw "
            "members",
        )
        fields = self.sample(*self.normalized(readings, noise), members, generator)
        return self.physical(fields, shape)

    def at(self, positions: Tensor) -> Self:
        """The same model, sharing its weights, for sensors at `(sensor, 2)`, with x first."""
        require(self.flexible, "this model knows one grid of sensors; probenet and pod take any")
        moved = copy.copy(self)
        moved.task = self.task.at(positions)
        return moved

    def learn(self, batches: Iterable[Tensor]) -> None:
        """Set whatever follows in closed form from training fields."""

    def tune(self, examples: Sequence[Example]) -> None:
        """Choose settings on validation examples, before any training."""

    def calibrate(self, examples: Sequence[Example]) -> None:
        """Fit the error bars to validation examples, after training."""

    def learned(self) -> dict[str, Tensor]:
        """Small learned quantities that are worth keeping in a results bundle."""
        return {}

    def parameter_count(self) -> int:
        """The number of real parameters: a complex weight counts twice."""
        return sum(parameter.numel() for parameter in self.parameters())
