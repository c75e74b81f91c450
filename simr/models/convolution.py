"""A 3×3 convolution with a quarter of the multiplications, for training on a CPU.

This is F(4×4, 3×3) of Lavin and Gray (arXiv:1509.09308): a 4×4 tile of the output is
Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A, for a filter g and the 6×6 tile d of the input around it. Summed over
channels, the middle is 36 matrix products. A GPU's library chooses such methods itself.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

#: Where the polynomials are evaluated, beside infinity (Barabasz and others, arXiv:1803.10986).
_POINTS = (0.0, 1.0, -1.0, 0.5, -2.0)
#: With fewer channels, the transforms cost as much as they save (measured on AVX2).
_LEAST_CHANNELS = 48
#: How many points a thread transforms at a time: so few that their tiles stay in its cache.
_CHUNK = 2**11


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


def wrap(field: Tensor, width: int = 1) -> Tensor:
    """Pad periodically by any `width`. Unlike `F.pad`, its gradient stays channels-last."""
    padded = field.permute(0, 2, 3, 1)
    for axis in (2, 1):
        size = padded.shape[axis]
        turns, rest = divmod(width, size)
        ends = padded.narrow(axis, size - rest, rest), padded.narrow(axis, 0, rest)
        padded = torch.cat([ends[0], *[padded] * (2 * turns + 1), ends[1]], axis)
    return padded.permute(0, 3, 1, 2)


def _zeros(field: Tensor) -> Tensor:
    return F.pad(field.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1)).permute(0, 3, 1, 2)


def _tiles(field: Tensor, pad: Callable[[Tensor], Tensor] | None = None) -> Iterator[Tensor]:
    """Tiles 4 apart, `(size, size, batch, row, column, channel)`: 6×6 if padded, or 4×4 views."""
    points, (rows, columns) = _CHUNK * torch.get_num_threads(), field.shape[2:]
    for images in field.split(max(1, points // (rows * columns))):
        padded, size = (pad(images), 6) if pad else (images, 4)
        tiles = padded.unfold(2, size, 4).unfold(3, size, 4).permute(4, 5, 0, 2, 3, 1)
        yield from tiles.split(max(1, points // (4 * columns)), 3)


class _Winograd(torch.autograd.Function):
    """Keeps only the input for the backward pass, where autograd would keep 2.25 times as much."""

    @staticmethod
    def forward(ctx: Any, field: Tensor, weight: Tensor, bias: Tensor, periodic: bool) -> Tensor:
        ctx.save_for_backward(field, weight)
        ctx.pad = wrap if periodic else _zeros
        b, g, a = _matrices(field.dtype)
        filters = _both_sides(g, weight.permute(2, 3, 1, 0))
        shape = (len(field), len(weight), *field.shape[2:])
        output = torch.empty(shape, dtype=field.dtype, memory_format=torch.channels_last)
        for source, target in zip(_tiles(field, ctx.pad), _tiles(output), strict=True):
            tiles = _both_sides(a.T, _both_sides(b, source).bmm(filters))
            torch.add(tiles.view(target.shape), bias, out=target)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        """The input's gradient is a convolution with flipped filters. Theirs shares its tiles."""
        field, weight = ctx.saved_tensors
        b, g, a = _matrices(field.dtype)
        filters = _both_sides(g, weight.flip(2, 3).permute(2, 3, 0, 1))
        of_field = torch.empty_like(field, memory_format=torch.channels_last)
        of_filters = torch.zeros_like(filters)
        chunks = zip(_tiles(gradient, ctx.pad), _tiles(field), _tiles(of_field), strict=True)
        for source, given, target in chunks:
            transformed = _both_sides(b, source)
            target.copy_(_both_sides(a.T, transformed.bmm(filters)).view(target.shape))
            of_filters.baddbmm_(transformed.mT, _both_sides(a, given))
        of_weight = _both_sides(g.T, of_filters).unflatten(0, (3, 3)).permute(2, 3, 0, 1)
        return of_field, of_weight.flip(2, 3), gradient.sum((0, 2, 3)), None


class Conv3x3(nn.Conv2d):
    """`nn.Conv2d` with 3×3 filters, trained by Winograd's method where that is faster.

    It pads with zeros or periodically, or, without `padded`, gives a grid two points smaller.
    """

    def __init__(
        self, inputs: int, outputs: int, periodic: bool = False, padded: bool = True
    ) -> None:
        super().__init__(inputs, outputs, 3, padding=int(padded and not periodic))
        self.periodic, self.padded = periodic, padded

    def forward(self, input: Tensor) -> Tensor:
        learning = self.training and torch.is_grad_enabled()
        plain_cpu = input.is_cpu and not torch.is_autocast_enabled("cpu")
        wide = min(self.in_channels, self.out_channels) >= _LEAST_CHANNELS
        if learning and plain_cpu and wide:
            rows, columns = input.shape[-2:]
            if not self.padded:  # What is added to make whole tiles reaches only what is cut off.
                tiled = F.pad(input, (0, -columns % 4, 0, -rows % 4))
                output = _Winograd.apply(tiled, self.weight, self.bias, False)
                return output[..., 1 : rows - 1, 1 : columns - 1]
            if rows % 4 == columns % 4 == 0:
                return _Winograd.apply(input, self.weight, self.bias, self.periodic)
        return super().forward(wrap(input) if self.periodic else input)
