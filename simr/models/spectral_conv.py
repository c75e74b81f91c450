"""The spectral convolution of FNO, and SIMR-NO's gated form of it."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from simr.errors import require
from simr.models.layers import conv
from simr.spectral import Shape


def _hartley(wavenumbers: Tensor, size: int) -> Tensor:
    """The real waves cos kx + sin kx on an axis of `size` points, one in each row."""
    angle = 2 * math.pi / size * torch.outer(wavenumbers.double(), torch.arange(size).double())
    return angle.cos() + angle.sin()


def _along(matrix: Tensor, values: Tensor) -> Tensor:
    """Apply a matrix to the middle one of three axes, without a copy."""
    return matrix.expand(len(values), -1, -1).bmm(values)


class SpectralConv(nn.Module):
    """ŷ(k) = g(ρ(k)) W(k) v̂(k) for |kx|, |ky| ≤ modes, and zero beyond (equations 31 to 34).

    Only the kept modes are computed, on channels-last data, by a Hartley transform along each axis.
    That is one real matrix product, where a complex transform takes four. `weight` is real,
    `(ky = 0 … m) × (kx = −m … m), in, (real, imaginary) × out`, so that one batched product mixes
    the channels. A grid too small for `modes` keeps all that it has below its Nyquist wave.
    """

    along_y: Tensor
    along_x: Tensor
    sign: Tensor
    share: Tensor
    radius: Tensor

    def __init__(self, width: int, modes: int, shape: Shape, gated: bool) -> None:
        super().__init__()
        self.shape = tuple(shape)
        self.top, top_x = (min(modes, (size - 1) // 2) for size in shape)
        ky, kx = torch.arange(self.top + 1), torch.arange(-top_x, top_x + 1)
        radius = torch.hypot(ky[:, None].double(), kx.double()).reshape(-1, 1)
        # A mode with ky > 0 stands for its conjugate too.
        twice = torch.where(ky > 0, 2, 1).repeat_interleave(len(kx))[:, None]
        constants = {
            "along_y": _hartley(torch.cat([-ky, ky]), shape[0]) / 2,
            "along_x": _hartley(kx, shape[1]),
            "sign": torch.tensor([1, -1]).view(2, 1, 1, 1),
            "share": twice / math.prod(shape),
            "radius": radius / (radius.max() + 1e-12),
        }
        for name, value in constants.items():
            self.register_buffer(name, value.float().contiguous(), persistent=False)
        self.weight = nn.Parameter(torch.rand(len(radius), width, 2 * width) / width**2)
        self.gate = (
            nn.Sequential(nn.Linear(1, 32), nn.GELU(), nn.Linear(32, 1), nn.Sigmoid())
            if gated
            else None
        )

    def _paired(self, sums: Tensor) -> Tensor:
        """Turn Hartley sums at −ky and ky into a mode's real and imaginary parts, or back.

        `sums` is `(batch, 2, ky, kx, channel)`.
        """
        return sums.flip(1, 3).addcmul_(self.sign, sums)

    def forward(self, field: Tensor) -> Tensor:
        require(field.shape[-2:] == self.shape, f"this layer is for a grid of {self.shape}")
        batch, width, rows, columns = field.shape
        kept = (batch, 2, self.top + 1, len(self.along_x), width)
        with torch.autocast(field.device.type, enabled=False):
            x = field.to(self.weight.dtype).permute(0, 2, 3, 1).reshape(-1, columns, width)
            x = _along(self.along_y, _along(self.along_x, x).view(batch, rows, -1))
            x = self._paired(x.view(kept)).view(2 * batch, -1, width).transpose(0, 1)
            products = (x @ self.weight).view(-1, batch, 4, width).unbind(2)
            rr, ri, ir, ii = (product.transpose(0, 1) for product in products)
            gain = self.share if self.gate is None else self.share * self.gate(self.radius)
            x = self._paired(torch.stack([rr - ii, ri + ir], 1).mul(gain).view(kept))
            x = _along(self.along_y.T, x.view(batch, len(self.along_y), -1))
            x = _along(self.along_x.T, x.view(batch * rows, -1, width))
            return x.view(batch, rows, columns, width).permute(0, 3, 1, 2).to(field.dtype)


class FourierBlock(nn.Module):
    """GELU(K v + W v), with a spectral convolution K and a pointwise W (equation 29)."""

    def __init__(self, width: int, modes: int, shape: Shape, gated: bool) -> None:
        super().__init__()
        self.spectral = SpectralConv(width, modes, shape, gated)
        self.bypass = conv(width, width, 1)

    def forward(self, field: Tensor) -> Tensor:
        return F.gelu(self.bypass(field).add_(self.spectral(field)))
