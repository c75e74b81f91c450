"""A 3×3 convolution with a quarter of the multiplications, for training on a CPU.

This is F(4×4, 3×3) of Lavin and Gray (arXiv:1509.09308): a 4×4 tile of the output is
Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A, for a filter g and the 6×6 tile d of the input around it. Summed over
channels, the middle is 36 matrix products. A GPU's library chooses such methods itself.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

#: Where the polynomials are evaluated, beside infinity (Barabasz and others, arXiv:1803.10986).
_POINTS = (0.0, 1.0, -1.0, 0.5, -2.0)
#: With fewer channels, the transforms cost as much as they save (measured on AVX2).
_LEAST_CHANNELS = 48
#: How many points are transformed at a time, which bounds the memory that this takes.
_CHUNK = 2**14


@cache
def _matrices(dtype: torch.dtype) -> list[Tensor]:
    """Bᵀ, G and A, which follow from Toom–Cook multiplication."""
    powers = torch.tensor(_POINTS, dtype=torch.float64)[:, None] ** torch.arange(6)
    b, g, a = (torch.cat([powers[:, :terms], torch.eye(terms)[-1:]]) for terms in (6, 3, 4))
    return [matrix.to(dtype) for matrix in (b.inverse().T.contiguous(), g, a)]


def _both_sides(matrix: Tensor, tiles: Tensor) -> Tensor:
    """M t Mᵀ on the first two axes of `tiles`, as `(entry, tile, channel)`."""
    rows, columns = matrix.shape
    half = (matrix @ tiles.reshape(columns, -1)).view(rows, columns, -1)
    return matrix.expand(rows, -1, -1).bmm(half).view(rows**2, -1, tiles.shape[-1])


def _tiles(field: Tensor, size: int) -> Iterator[Tensor]:
    """Tiles 4 apart, `(size, size, batch, row, column, channel)`. Those of size 4 are views."""
    for images in field.permute(0, 2, 3, 1).split(max(1, _CHUNK // field[0, 0].numel())):
        padded = images if size == 4 else F.pad(images, (0, 0, 1, 1, 1, 1))
        yield padded.unfold(1, size, 4).unfold(2, size, 4).permute(4, 5, 0, 1, 2, 3)


class _Winograd(torch.autograd.Function):
    """Keeps only the input for the backward pass, where autograd would keep 2.25 times as much."""

    @staticmethod
    def forward(ctx: Any, field: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(field, weight)
        b, g, a = _matrices(field.dtype)
        filters = _both_sides(g, weight.permute(2, 3, 1, 0))
        shape = (len(field), len(weight), *field.shape[2:])
        output = torch.empty(shape, dtype=field.dtype, memory_format=torch.channels_last)
        for source, target in zip(_tiles(field, 6), _tiles(output, 4), strict=True):
            tiles = _both_sides(a.T, _both_sides(b, source).bmm(filters))
            torch.add(tiles.view(target.shape), bias, out=target)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The input's gradient is a convolution with flipped filters. Theirs shares its tiles."""
        field, weight = ctx.saved_tensors
        b, g, a = _matrices(field.dtype)
        filters = _both_sides(g, weight.flip(2, 3).permute(2, 3, 0, 1))
        of_field = torch.empty_like(field, memory_format=torch.channels_last)
        of_filters = torch.zeros_like(filters)
        chunks = zip(_tiles(gradient, 6), _tiles(field, 4), _tiles(of_field, 4), strict=True)
        for source, given, target in chunks:
            transformed = _both_sides(b, source)
            target.copy_(_both_sides(a.T, transformed.bmm(filters)).view(target.shape))
            of_filters.baddbmm_(transformed.mT, _both_sides(a, given))
        of_weight = _both_sides(g.T, of_filters).unflatten(0, (3, 3)).permute(2, 3, 0, 1)
        return of_field, of_weight.flip(2, 3), gradient.sum((0, 2, 3))


class Conv3x3(nn.Conv2d):
    """`nn.Conv2d` with 3×3 filters and zero padding, trained by Winograd's method if faster."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1)

    def forward(self, input: Tensor) -> Tensor:
        learning = self.training and torch.is_grad_enabled()
        plain_cpu = input.is_cpu and not torch.is_autocast_enabled("cpu")
        wide = min(self.in_channels, self.out_channels) >= _LEAST_CHANNELS
        if learning and plain_cpu and wide and input.shape[-2] % 4 == input.shape[-1] % 4 == 0:
            return _Winograd.apply(input, self.weight, self.bias)
        return super().forward(input)
