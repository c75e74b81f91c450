"""This project's network, which does its work on the sensor grid."""

import math
from collections.abc import Callable

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional as F

from simr import spectral
from simr.errors import require
from simr.models.convolution import Conv3x3
from simr.models.interpolation import LeastNorm
from simr.sensors import Task

_NOISE_CHANNELS = 16


class Block(nn.Module):
    """A 3×3 convolution, gated by another, then a pointwise map back into the stream."""

    def __init__(self, width: int, periodic: bool = True) -> None:
        super().__init__()
        self.mix = Conv3x3(width, 2 * width, periodic)
        self.back = nn.Conv2d(width, width, 1, bias=False)
        nn.init.zeros_(self.back.weight)

    def forward(self, x: Tensor) -> Tensor:
        size = torch.rsqrt(x.square().mean(1, keepdim=True) + 0.1)
        value, gate = self.mix(x * size).chunk(2, 1)
        return x + self.back(value * F.silu(gate))


class Trunk(nn.Module):
    """Residual blocks on a periodic grid. The last map always runs at full precision."""

    def __init__(self, inputs: int, width: int, blocks: int, outputs: int) -> None:
        super().__init__()
        self.stem = Conv3x3(inputs, width, periodic=True)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(blocks)))
        self.head = nn.Conv2d(width, outputs, 1, bias=False)
        nn.init.zeros_(self.head.weight)

    def forward(self, x: Tensor) -> Tensor:
        features = self.blocks(self.stem(x))
        with torch.autocast(x.device.type, enabled=False):
            return self.head(features.to(x.dtype))


def reverse(field: Tensor, axis: int) -> Tensor:
    """x → −x about the first grid point."""
    return field.flip(axis).roll(1, axis)


class SensorNet(LeastNorm):
    """A convolutional network on the sensor grid, corrected to pass through the readings.

    Each sensor's features become a `factor` × `factor` patch of the field. A known flow's velocity
    is predicted as vorticity, so it has no divergence. `LeastNorm` then removes the misfit to the
    readings, or, given a noise level, to the network's denoised version of them. In evaluation
    mode the result is averaged over the flow's symmetries that keep the sensors in place.
    With `spread` channels, a second network draws departures from that average.
    """

    forcing: Tensor
    to_field: Tensor

    def __init__(
        self, task: Task, width: int = 64, blocks: int = 6, factor: int = 6, spread: int = 0
    ) -> None:
        super().__init__(task, factor)
        y = 2 * math.pi * (torch.arange(task.coarse[0]) / task.coarse[0] + task.origin[0])
        phase = (task.flow.wavenumber if task.flow else 0) * y[:, None].expand(task.coarse)
        self.register_buffer("forcing", torch.stack([phase.cos(), phase.sin()]), persistent=False)
        ky, kx = (spectral.frequencies(size, y) for size in self.grid)
        curl = spectral.biot_savart(ky[:, None], kx[None, : self.passband.shape[1]]).imag
        self.register_buffer(
            "to_field", self.passband * (curl if self.solenoidal else 1), persistent=False
        )
        self.patch = (1 if self.solenoidal else task.channels) * factor**2
        outputs = self.patch + task.channels
        self.trunk = Trunk(task.channels + 3, width, blocks, outputs)
        self.symmetries = self._symmetries()
        self.sampler, self.draws = None, bool(spread)
        if spread:
            require(
                len(self.symmetries) == 4,
                "ensembles need vorticity sensors that share the flow's symmetries",
            )
            self.sampler = Trunk(2 * self.patch + 5 + _NOISE_CHANNELS, spread, 4, outputs)

    def _symmetries(self) -> list[Callable[[Tensor, int], Tensor]]:
        """Maps of a vorticity on the sensor grid or a finer one; the second argument is ±1."""
        flow, rows = self.task.flow, self.task.coarse[0]
        if not flow or self.task.channels == 2 or any(self.origin) or rows % (2 * flow.wavenumber):
            return [lambda field, _: field]

        def glide(field: Tensor, way: int) -> Tensor:
            return -reverse(field, -1).roll(way * field.shape[-2] // (2 * flow.wavenumber), -2)

        def turn(field: Tensor, _: int) -> Tensor:
            return reverse(reverse(field, -1), -2)

        return [lambda field, _: field, glide, turn, lambda field, _: turn(glide(field, 1), 1)]

    def _context(self, noise: Tensor) -> Tensor:
        level = (10 * noise).expand(-1, -1, *self.task.coarse)
        return torch.cat([level, self.forcing.expand(len(noise), -1, -1, -1)], 1)

    def _assemble(self, output: Tensor, readings: Tensor, noise: Tensor) -> Tensor:
        patches, denoising = output.split([self.patch, self.task.channels], 1)
        spectrum = torch.fft.rfft2(F.pixel_shuffle(patches, self.factor), norm="forward")
        spectrum = spectrum * (1j * self.to_field if self.solenoidal else self.to_field)
        seen = self.synthesize(spectrum)[..., :: self.factor, :: self.factor]
        return self.synthesize(spectrum + self.spectrum(readings + noise * denoising - seen))

    def _once(self, readings: Tensor, noise: Tensor) -> Tensor:
        output = self.trunk(torch.cat([readings, self._context(noise)], 1))
        return self._assemble(output, readings, noise)

    def _views(self, readings: Tensor, noise: Tensor) -> Tensor:
        return torch.stack([s(self._once(s(readings, 1), noise), -1) for s in self.symmetries])

    def predict(self, readings: Tensor, noise: Tensor) -> Tensor:
        return (
            self._once(readings, noise) if self.training else self._views(readings, noise).mean(0)
        )

    def sample(self, readings: Tensor, noise: Tensor, members: int, generator: Generator) -> Tensor:
        """Only the sampler gets gradients.

        The symmetric views disagree most where the estimate is worst, so their disagreement sets
        the size of the departures, and a random mixture of them suggests the pattern.
        """
        assert self.sampler is not None
        with torch.no_grad():
            views = self._views(readings, noise)
        centre = views.mean(0)
        views = F.pixel_unshuffle(views - centre, self.factor)
        local = views.square().mean((0, 2))[:, None] + 1e-12
        size = local.mean((2, 3), keepdim=True).sqrt()
        doubt = [(local.sqrt() / size).log(), (size.log() / 2 + 2).expand_as(local)]
        known = torch.cat([F.pixel_unshuffle(centre, self.factor), *doubt, self._context(noise)], 1)

        def normal(*sizes: int) -> Tensor:
            return torch.randn(sizes, generator=generator, device=generator.device).to(readings)

        fields = []
        for _ in range(members):
            mixture = (normal(*views.shape[:2], 1, 1, 1) * views).sum(0) / (2 * size)
            seeds = normal(len(readings), _NOISE_CHANNELS, *self.task.coarse)
            output = self.sampler(torch.cat([known, mixture, seeds], 1))
            output = output + F.pad(mixture, (0, 0, 0, 0, 0, self.task.channels))
            patches, denoising = output.split([self.patch, self.task.channels], 1)
            output = torch.cat([patches * (size + noise / 4), denoising], 1)
            fields.append(centre + self._assemble(output, torch.zeros_like(readings), noise))
        return torch.stack(fields)
