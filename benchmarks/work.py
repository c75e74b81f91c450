"""The arithmetic and the memory traffic that each benchmark cannot do without."""

import math

from simr import spectral
from simr.models.cost import spectral_operations
from simr.models.spectral_conv import SpectralConv


def solver_step(limit: int) -> dict[str, float]:
    """One step of one field: four stages, each of which reads and writes its modes.

    A stage has a complex FFT of 5 n log₂ n each way along every row and every kept column.
    """
    size, kept = spectral.product_grid(limit), 2 * limit + 1
    stage = 2 * (size + kept) * 5 * size * math.log2(size) + 5 * size**2
    return {"operations": 4 * stage, "bytes": 4 * 2 * 8 * kept * (limit + 1)}


def spectral_layer(layer: SpectralConv, batch: int) -> dict[str, float]:
    """Forward and backward: four fields go in or out, and the weights are moved three times."""
    transforms, mixing = spectral_operations(layer)
    values = 4 * batch * layer.weight.shape[1] * math.prod(layer.shape) + 3 * layer.weight.numel()
    return {"operations": batch * (2 * transforms + 3 * mixing), "bytes": 4 * values}
