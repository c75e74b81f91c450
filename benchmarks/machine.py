"""The machine's limits: the fastest arithmetic that torch reaches, and the speed of a copy."""

from functools import partial

import torch
from torch.nn import functional as F

from benchmarks.timing import medians, record
from simr.runtime import devices


def _operations_per_second(dtype: torch.dtype, device: torch.device) -> float:
    """The better of a large matrix product and a wide convolution."""
    size, batch = (8192, 256) if device.type == "cuda" else (1024, 8)
    matrix = torch.randn(size, size, dtype=dtype, device=device)
    field, weight = (
        torch.randn(shape, dtype=dtype, device=device).contiguous(memory_format=torch.channels_last)
        for shape in ((batch, 256, 56, 56), (256, 256, 3, 3))
    )
    works = {"product": lambda: matrix @ matrix, "convolution": partial(F.conv2d, field, weight)}
    seconds = medians(works, device, rounds=15)
    return max(
        2 * size**3 / seconds["product"],
        2 * weight.numel() * batch * 54**2 / seconds["convolution"],
    )


def main(device: torch.device) -> None:
    """Measure and record."""
    source, target = torch.ones(2, 2**27, device=device)
    types = {"float32": torch.float32, "bfloat16": torch.bfloat16}
    with devices.true_float32(), devices.reused_memory():
        rates = {
            name: _operations_per_second(dtype, device)
            for name, dtype in list(types.items())[: 1 + devices.has_bfloat16(device)]
        }
    seconds = medians({"copy": partial(target.copy_, source)}, device)["copy"]
    record("machine", {"operations": rates, "bytes": 2 * source.nbytes / seconds}, device)
