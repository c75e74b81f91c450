"""The spectral convolution of FNO, and SIMR-NO's gated form of it."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from simr.errors import require
from simr.models.layers import conv
from simr.spectral import Shape


def _phases(wavenumbers: Tensor, size: int) -> tuple[Tensor, Tensor]:
    angle = 2 * math.pi / size * torch.outer(wavenumbers.double(), torch.arange(size).double())
    return angle.cos(), angle.sin()


class SpectralConv(nn.Module):
    """ŷ(k) = g(ρ(k)) W(k) v̂(k) for |kx|, |ky| ≤ modes, and zero beyond (equations 31 to 34).

    Only the kept modes are computed, as real
    matrix products on channels-last data. `weight` is real,
    `(ky = 0 … m) × (kx = −m … m), in, (real, imaginary) × out`, so that one batched product mixes
    the channels. A grid too small for `modes` keeps all that it has below its Nyquist wave.
    """

    along_y: Tensor
    along_x: Tensor
    share: Tensor
    radius: Tensor

    def __init__(self, width: int, modes: int, shape: Shape, gated: bool) -> None:
        super().__init__()
        self.shape = tuple(shape)
        self.top, top_x = (min(modes, (size - 1) // 2) for size in shape)
        ky, kx = torch.arange(self.top + 1), torch.arange(-top_x, top_x + 1)
        cos, sin = _phases(ky, shape[0])
        along_y = torch.stack([cos, -sin], 1)
        cos, sin = _phases(kx, shape[1])
        along_x = torch.stack([torch.cat([cos, sin], 1), torch.cat([-sin, cos], 1)], 1)
        radius = torch.hypot(ky[:, None].double(), kx.double()).reshape(-1, 1)
        # A mode with ky > 0 stands for its conjugate too.
        twice = torch.where(ky > 0, 2, 1).repeat_interleave(len(kx))[:, None]
        constants = {
            "along_y": along_y.flatten(0, 1),
            "along_x": along_x.flatten(0, 1),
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

    def analyse(self, field: Tensor) -> Tensor:
        """The kept modes, `(mode, batch, real or imaginary, channel)`."""
        batch, width, rows, columns = field.shape
        x = field.to(self.weight.dtype).permute(0, 2, 3, 1).reshape(batch, rows, -1)
        x = (self.along_y.expand(batch, -1, -1) @ x).view(-1, 2 * columns, width)
        x = self.along_x.expand(len(x), -1, -1) @ x
        return x.view(batch, -1, 2, width).transpose(0, 1)

    def synthesize(self, modes: Tensor, like: Tensor) -> Tensor:
        """The adjoint of `analyse`: a field with the shape and precision of `like`."""
        batch, width, rows, columns = like.shape
        x = modes.transpose(0, 1).reshape(-1, len(self.along_x), width)
        x = self.along_x.T.expand(len(x), -1, -1) @ x
        x = self.along_y.T.expand(batch, -1, -1) @ x.view(batch, -1, columns * width)
        return x.view(batch, rows, columns, width).permute(0, 3, 1, 2).to(like.dtype)

    def forward(self, field: Tensor) -> Tensor:
        require(field.shape[-2:] == self.shape, f"this layer is for a grid of {self.shape}")
        batch, width = field.shape[:2]
        with torch.autocast(field.device.type, enabled=False):
            x = self.analyse(field).reshape(-1, 2 * batch, width)
            rr, ri, ir, ii = (x @ self.weight).view(-1, batch, 4, width).unbind(2)
            gain = self.share if self.gate is None else self.share * self.gate(self.radius)
            x = torch.stack([rr - ii, ri + ir], 2) * gain[..., None, None]
            return self.synthesize(x, field)


class FourierBlock(nn.Module):
    """GELU(K v + W v), with a spectral convolution K and a pointwise W (equation 29)."""

    def __init__(self, width: int, modes: int, shape: Shape, gated: bool) -> None:
        super().__init__()
        self.spectral = SpectralConv(width, modes, shape, gated)
        self.bypass = conv(width, width, 1)

    def forward(self, field: Tensor) -> Tensor:
        return F.gelu(self.bypass(field).add_(self.spectral(field)))
