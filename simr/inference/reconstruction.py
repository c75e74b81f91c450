"""Running a trained model on readings: in batches, and in true float32."""

import math

import torch
from torch import Tensor

from simr.models import Model
from simr.runtime import devices
from simr.spectral import Shape


def _batches(network: Model, readings: Tensor) -> tuple[Tensor, ...]:
    """Batches whose activations fit a CPU's cache, or fill a GPU."""
    points = 2**20 if network.scale.is_cuda else 2**17
    return readings.to(network.scale).split(max(1, points // math.prod(network.grid)))


@torch.no_grad()
def predict(
    network: Model, readings: Tensor, noise: float = 0.0, shape: Shape | None = None
) -> Tensor:
    """Fields, on the CPU, for readings `(batch, channels, y, x)`. The readings are not checked."""
    with devices.true_float32():
        return torch.cat(
            [network(batch, shape, noise).cpu() for batch in _batches(network, readings)]
        )


@torch.no_grad()
def draw(
    network: Model,
    readings: Tensor,
    members: int,
    generator: torch.Generator,
    noise: float = 0.0,
    shape: Shape | None = None,
) -> Tensor:
    """Like `predict`, with an axis of plausible fields in front."""
    with devices.true_float32():
        drawn = (
            network.draw(b, members, generator, shape, noise) for b in _batches(network, readings)
        )
        return torch.cat([fields.cpu() for fields in drawn], dim=1)
