"""From readings as they come to fields: the path that `simr reconstruct` takes."""

import math
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from simr import spectral
from simr.errors import require
from simr.inference import reconstruction, trained
from simr.inference.guard import Guard
from simr.inference.placement import Placement
from simr.inference.screening import Screen, Screened
from simr.inference.trained import TrainedModel
from simr.models import Model
from simr.spectral import Shape


@dataclass(frozen=True)
class Reconstructor:
    """A model, set up for one file's readings.

    Args:
        network: The model, or its twin if that suits the noise better.
        name: That network's name.
        screen: The noise and the faults of the readings, once they are where the model's are.
        placement: Where the file's sensors lie.
        rough: The screen of the readings where they are, if they must be moved.
    """

    network: Model
    name: str
    screen: Screen
    placement: Placement
    rough: Screen | None

    @classmethod
    def survey(
        cls,
        model: TrainedModel,
        name: str,
        sample: Tensor,
        noise: float | None = None,
        check: bool = True,
        placement: Placement | None = None,
    ) -> "Reconstructor":
        """Look at a sample of the readings. The other arguments are those of `Screen.survey`."""
        network, guard = model.network, model.guard
        if guard is None:  # With no record of training readings, any are taken as they come.
            guard, noise, check = Guard.blank(sample[0].numel()), noise or 0.0, False
        placement, rough = placement or Placement(network.task), None
        sample = placement.arranged(sample)
        if placement.rest:
            # Until they are moved, the readings are off by about `rest` times their rms.
            off = math.hypot(noise or 0, placement.rest * network.scale.item())
            rough = Screen.survey(network, guard, sample, off, check)
            sample = placement.moved(network, rough, sample)
        screen = Screen.survey(network, guard, sample, noise, check)
        suited = trained.suited_to(name, screen.level)
        if suited != name:
            network = TrainedModel.load(trained.SHIPPED / suited, network.scale.device).network
        return cls(network, suited, screen, placement, rough)

    def __call__(
        self, readings: Tensor, shape: Shape, members: int | None, generator: Generator
    ) -> tuple[Tensor, Screened]:
        """Fields `(members or 1, snapshot, channels, y, x)` on the CPU, and the screened readings.

        A flexible model gets the gaps as they are, and any other gets them filled. A snapshot with
        no reading at all gives NaN.
        """
        network, placement, noise = self.network, self.placement, self.screen.noise
        readings = placement.arranged(readings)
        if self.rough:
            readings = placement.moved(network, self.rough, readings)
        screened = self.screen(readings)
        given = screened.readings if network.flexible else screened.filled
        grid = shape if placement.is_own else network.task.domain.shape
        if members:
            fields = reconstruction.draw(network, given, members, generator, noise, grid)
            if not network.flexible and screened.spread.any():
                for member in fields:
                    member += self._bumps(screened.spread, grid, generator)
        else:
            fields = reconstruction.predict(network, given, noise, grid)[None]
        require(fields.isfinite().all(), f"{self.name} gives NaN; check the readings' units")
        fields[:, readings.isnan().flatten(1).all(1)] = math.nan
        return placement.restored(fields, shape), screened

    def _bumps(self, spread: Tensor, shape: Shape, generator: Generator) -> Tensor:
        """A bump at each filled gap, whose height is a draw of the filling's error."""
        normal = torch.randn(spread.shape, generator=generator, device=generator.device).cpu()
        return spectral.resample(self.network.task.interpolate(spread.float() * normal), shape)
