"""The spectral layer as it is usually written, with rfft2 and einsum: a baseline and a check."""

import torch
from torch import Tensor, nn

from simr.models.spectral_conv import SpectralConv


def complex_weight(layer: SpectralConv) -> Tensor:
    """A square layer's weight as `(in, out, kx = −m … m, ky = 0 … m)`, for fields `(x, y)`."""
    weight = torch.complex(*layer.weight.detach().chunk(2, -1))
    return weight.unflatten(0, (layer.top + 1, -1)).permute(2, 3, 1, 0).contiguous()


class PlainConv(nn.Module):
    """`layer`, with the same weights. It halves the last axis, as rfft2 does."""

    def __init__(self, layer: SpectralConv) -> None:
        super().__init__()
        weight = complex_weight(layer)
        self.top, self.gate = layer.top, layer.gate
        # (ky ≥ 0, any kx) and (any ky, kx ≥ 0) hold the same waves, as conjugates.
        whole = torch.cat([weight[..., 1:].flip(-2, -1).conj(), weight], -1).mT
        whole[..., self.top, :] = (weight[..., 0] + weight[..., 0].flip(-1).conj()) / 2
        self.weight = nn.Parameter(torch.view_as_real(whole[..., self.top :].contiguous()).clone())
        ky, kx = torch.arange(-self.top, self.top + 1.0), torch.arange(self.top + 1.0)
        self.register_buffer("radius", torch.hypot(ky[:, None], kx) / (self.top * 2**0.5))

    def forward(self, field: Tensor) -> Tensor:
        top = self.top
        with torch.autocast(field.device.type, enabled=False):
            spectrum = torch.fft.rfft2(field.float())
            kept = torch.cat(
                [spectrum[..., -top:, : top + 1], spectrum[..., : top + 1, : top + 1]], -2
            )
            mixed = torch.einsum("biyx,ioyx->boyx", kept, torch.view_as_complex(self.weight))
            if self.gate is not None:
                mixed = mixed * self.gate(self.radius[..., None])[..., 0]
            out = torch.zeros_like(spectrum)
            out[..., -top:, : top + 1], out[..., : top + 1, : top + 1] = mixed.split(
                [top, top + 1], -2
            )
            return torch.fft.irfft2(out, field.shape[-2:]).to(field.dtype)
