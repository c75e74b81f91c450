"""The spectral layer, forward and backward at batch 16 on 128², beside neuraloperator's.

Both have the same weights and keep the same modes. Each gets its input in the memory layout that
suits it. Both reuse freed memory.
"""

from functools import partial

import torch
from neuralop.layers.spectral_convolution import SpectralConv as PeerConv
from torch import Tensor, nn

from benchmarks.plain import complex_weight
from benchmarks.timing import difference, medians, record
from simr.models.spectral_conv import SpectralConv
from simr.runtime import devices


def both_ways(layer: nn.Module, field: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
    """A layer's output, and the gradient of its input. The weights' is computed too."""
    output = layer(field.requires_grad_())
    return output.detach(), torch.autograd.grad(output, [field, *layer.parameters()], gradient)[0]


def _compare(width: int, modes: int, device: torch.device) -> dict[str, object]:
    ours = SpectralConv(width, modes, (128, 128), gated=False)
    peer = PeerConv(width, width, (2 * modes + 1,) * 2, bias=False)
    peer.weight.tensor.data.copy_(complex_weight(ours))
    inputs = torch.randn(2, 16, width, 128, 128, device=device)
    last = [x.contiguous(memory_format=torch.channels_last) for x in inputs]
    works = {
        "neuraloperator": partial(both_ways, peer.to(device), *inputs.mT.contiguous()),
        "simr": partial(both_ways, ours.to(device), *last),
    }
    pairs = zip(works["simr"](), works["neuraloperator"](), strict=True)
    error = max(difference(a, b.mT) for a, b in pairs)
    assert error < 1e-5, error
    return {"seconds": medians(works, device), "error": error}


def main(device: torch.device) -> None:
    """Check, time and record."""
    with devices.true_float32(), devices.reused_memory():
        rows = {
            f"{width} channels, {modes} modes": _compare(width, modes, device)
            for width, modes in ((64, 16), (80, 32))
        }
    record("layer", {"rows": rows}, device, "neuraloperator")
