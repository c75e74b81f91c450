"""The compiled transforms of the spectral layer, which has their twins in torch.

A field is `(batch, channels, n, n)`. Its modes are `((top + 1) · (2 top + 1), batch, 2, channels)`.
"""

from typing import Any

import torch
from torch import Tensor

from simr import spectral
from simr.kernels import build


def suits(field: Tensor) -> bool:
    """Whether the kernel is at hand, and takes this field: 2ᵖ or 3·2ᵖ points a side."""
    _, channels, rows, columns = field.shape
    fits = channels % 16 == 0 and rows == columns == spectral.product_grid((rows - 1) // 3)
    fits = fits and rows <= 1024
    plain = field.is_cpu and field.dtype in (torch.float32, torch.bfloat16)
    return fits and plain and not torch.compiler.is_compiling() and build.works("transform")


def _convert(field: Tensor, modes: Tensor, top: int, adjoint: bool) -> None:
    batch, channels, size, _ = field.shape
    flags = adjoint, field.dtype == torch.bfloat16
    build.call("transform", "convert", field, modes, *flags, batch, size, channels, top)


class Analysis(torch.autograd.Function):
    """The sum of field · exp(−ik·x) over the grid, for |kx| ≤ top and 0 ≤ ky ≤ top."""

    @staticmethod
    def forward(ctx: Any, field: Tensor, top: int) -> Tensor:
        ctx.settings = top, field.shape[-1], field.dtype
        shape = (top + 1) * (2 * top + 1), len(field), 2, field.shape[1]
        modes = field.new_empty(shape, dtype=torch.float32)
        _convert(field.contiguous(memory_format=torch.channels_last), modes, top, adjoint=False)
        return modes

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return Synthesis.apply(gradient, *ctx.settings), None


class Synthesis(torch.autograd.Function):
    """The adjoint of `Analysis`: the real part of the sum of modes · exp(ik·x)."""

    @staticmethod
    def forward(ctx: Any, modes: Tensor, top: int, size: int, dtype: torch.dtype) -> Tensor:
        ctx.top, (_, batch, _, channels) = top, modes.shape
        shape, layout = (batch, channels, size, size), torch.channels_last
        field = torch.empty(shape, dtype=dtype, device="cpu", memory_format=layout)
        _convert(field, modes.float().contiguous(), top, adjoint=True)
        return field

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        return Analysis.apply(gradient, ctx.top), None, None, None
