"""The arithmetic that a model needs, whichever device or kernel runs it."""

import math

import torch
from torch.utils.flop_counter import FlopCounterMode

from simr.models.base import Model
from simr.models.spectral_conv import SpectralConv


def spectral_operations(layer: SpectralConv) -> tuple[float, float]:
    """For one field: two real FFTs of 2.5 N log₂ N a channel, and the product that mixes them."""
    points, width = math.prod(layer.shape), layer.weight.shape[1]
    return 2 * width * 2.5 * points * math.log2(points), 4.0 * layer.weight.numel()


@torch.no_grad()
def operations(model: Model) -> int:
    """Floating-point operations of convolutions, products and spectral layers, for one snapshot."""
    readings = model.scale.new_zeros(1, model.task.channels, *model.task.coarse)
    with FlopCounterMode(display=False) as counter:
        model(readings)
    total, counted = float(counter.get_total_flops()), counter.get_flop_counts()
    for name, layer in model.named_modules(prefix=type(model).__name__):
        if isinstance(layer, SpectralConv):
            total += sum(spectral_operations(layer)) - sum(counted[name].values())
    return round(total)
