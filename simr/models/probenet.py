"""This project's network for any layout and number of sensors."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from simr import spectral
from simr.models.base import Example
from simr.models.kriging import Kriged
from simr.models.sensornet import Block, reverse
from simr.sensors import Task
from simr.sensors.kriging import Kriging, gap_patterns
from simr.sensors.priors import Prior
from simr.spectral import Shape

#: The rms error, relative to the field's, that the later kriging steps expect to remove.
_REMAINING = 0.3
#: Features of a round: the field, its large scales, the last kriging step, and how well the
#: sensors see each point.
_FEATURES = 4
_HINTS = 7


class _Kinematics(nn.Module):
    """What a periodic vorticity says of the motion, which a convolution cannot find locally.

    Its channels are the velocity, the rate of strain, the advection of vorticity, and the size of
    the vorticity's gradient. Each is about as large as the vorticity.
    """

    channels = 6
    odd: Tensor
    even: Tensor

    def __init__(self, grid: Shape) -> None:
        super().__init__()
        ky, kx = (spectral.frequencies(size, torch.zeros(())) for size in grid)
        ky, kx = torch.meshgrid(ky, kx[: grid[1] // 2 + 1], indexing="ij")
        squares, typical = (kx**2 + ky**2).clamp(min=1), math.sqrt(min(grid) / 2)
        odd = torch.cat([2 * spectral.biot_savart(ky, kx).imag, torch.stack([kx, ky]) / typical])
        even = 1.4 * torch.stack([kx**2 - ky**2, 2 * kx * ky]) / squares
        self.register_buffer("odd", odd, persistent=False)
        self.register_buffer("even", even, persistent=False)

    def forward(self, vorticity: Tensor) -> Tensor:
        modes = torch.fft.rfft2(vorticity) * torch.cat([1j * self.odd, self.even + 0j])
        velocity, gradient, strain = torch.fft.irfft2(modes, vorticity.shape[-2:]).split(2, 1)
        advection = (velocity * gradient).sum(1, keepdim=True)
        steepness = (gradient.square().sum(1, keepdim=True) + 1e-4).sqrt()
        return torch.cat([velocity, strain, advection, steepness], 1)


class _Overview(nn.Module):
    """Scales and shifts each channel by what the means over the whole domain say."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, 2 * width)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        means = x.mean((2, 3))
        means = means * torch.rsqrt(means.square().mean(1, keepdim=True) + 0.1)
        gain, shift = (0.3 * self.linear(means))[..., None, None].chunk(2, 1)
        return torch.addcmul(shift, x, 1 + gain)


class _Round(nn.Module):
    """Blocks that update a hidden state on a grid of patches, and a correction from that state."""

    def __init__(self, inputs: int, outputs: int, width: int, blocks: int, periodic: bool) -> None:
        super().__init__()
        self.stem = nn.Conv2d(inputs, width, 1)
        self.blocks = nn.Sequential(*(Block(width, periodic) for _ in range(blocks)))
        self.blocks.insert(blocks // 2, _Overview(width))
        self.head = nn.Conv2d(width, outputs, 1, bias=False)
        self.trust = nn.Parameter(torch.zeros(()))
        nn.init.zeros_(self.head.weight)


class ProbeNet(Kriged):
    """Kriging, improved in rounds by a convolutional network.

    Each round corrects the field, and then takes a kriging step back towards the readings. The
    network sees fields alone, never the sensors' list, so one model serves any layout. Untrained,
    it is kriging: with a stationary covariance on a periodic domain, and otherwise with the POD's.
    For a known flow's vorticity, each round also sees the motion that the estimate implies, and in
    evaluation mode the result is averaged over eight symmetric views.

    Args:
        task: The grid, and the sensors that the model takes until it is moved with `at`.
        width: The channels of the hidden state.
        rounds: The number of corrections.
        blocks: The gated convolutions in each round.
        patch: The network works on a grid this many times as coarse as the field's.
        size: The number of points along x on which a periodic field is estimated. By default it
            has 16 points for each of the task's sensors, and at least 48².
        rank: The number of POD modes, on an open domain.
    """

    orders: Tensor
    forcing: Tensor
    doubt: Tensor

    def __init__(
        self,
        task: Task,
        width: int = 64,
        rounds: int = 4,
        blocks: int = 2,
        patch: int = 4,
        size: int | None = None,
        rank: int = 512,
    ) -> None:
        (rows, columns), periodic = task.domain.shape, task.domain.periodic
        if periodic and not size:
            enough = max(48, 4 * math.sqrt(math.prod(task.coarse) * columns / rows))
            size = patch * math.ceil(min(columns, enough) / patch)
        super().__init__(task, periodic, rank, size)
        self.noise_range = (task.sensors.noise, task.sensors.noise)
        self.kinematics = _Kinematics(self.grid) if task.flow and task.channels == 1 else None
        features = _FEATURES * task.channels + (_Kinematics.channels if self.kinematics else 0)
        self.patch, sizes = patch, (features * patch**2 + 3, task.channels * patch**2, width)
        self.rounds = nn.ModuleList(_Round(*sizes, blocks, periodic) for _ in range(rounds))
        y = torch.arange(0, self.grid[0], patch) * 2 * math.pi / self.grid[0] + task.domain.start[0]
        phase = (task.flow.wavenumber if task.flow else 0) * y[:, None]
        self.register_buffer("forcing", torch.stack([phase.cos(), phase.sin()]), persistent=False)
        self.register_buffer("orders", self._views(), persistent=False)
        self.register_buffer("doubt", torch.zeros(_HINTS))

    def _views(self) -> Tensor:
        """Symmetries of the flow, as orders of the grid's points. Every second changes the sign."""
        flow, points = self.task.flow, torch.arange(math.prod(self.grid)).view(self.grid)
        known = flow and self.task.channels == 1 and not self.task.domain.start[0]
        if not flow or not known or self.grid[0] % (2 * flow.wavenumber):
            return points.view(1, -1)
        glided = reverse(points, -1).roll(self.grid[0] // (2 * flow.wavenumber), -2)
        views = torch.stack([points, glided])
        views = torch.cat([views, reverse(reverse(views, -1), -2)])
        return torch.cat([views, views.roll(self.patch // 2, -1)]).flatten(1)

    def _stages(self) -> Sequence[Prior]:
        return [self.prior, self.prior.roughened(_REMAINING)]

    def _patches(self, fields: Tensor) -> Tensor:
        rows, columns = (-size % self.patch for size in self.grid)
        patches = F.pixel_unshuffle(F.pad(fields, (0, columns, 0, rows)), self.patch)
        return patches.contiguous(memory_format=torch.channels_last)

    def _improve(
        self, view: int, field: Tensor, prior: Kriging, readings: Tensor, noise: Tensor
    ) -> Tensor:
        """All rounds, with the network looking at one symmetric view of the fields."""
        order, sign = self.orders[view], (-1) ** view

        def moved(fields: Tensor, order: Tensor) -> Tensor:
            return fields.flatten(2)[..., order].unflatten(2, self.grid) if view else fields

        seen = prior.explained / prior.explained.amax().clamp(min=1e-12)
        step, hidden = field - self.prior.centre, field.new_zeros(())
        cells = (len(field), -1, *(math.ceil(size / self.patch) for size in self.grid))
        context = torch.cat([self.forcing[None].expand(cells), 10 * noise.expand(cells)], 1)
        context = context.contiguous(memory_format=torch.channels_last)
        for layers in self.rounds:
            assert isinstance(layers, _Round)
            smooth = self.prior.synthesize(self.prior.analyse(field - self.prior.centre))
            smooth = smooth * torch.rsqrt(smooth.square().mean((1, 2, 3), keepdim=True) + 1e-6)
            signed = sign * torch.cat([field, smooth, step / _REMAINING], 1)
            inputs = moved(torch.cat([signed, seen.expand_as(field)], 1), order)
            if self.kinematics:
                inputs = torch.cat([inputs, self.kinematics(inputs[:, :1])], 1)
            inputs = torch.cat([self._patches(inputs), context], 1)
            hidden = layers.blocks(hidden + layers.stem(inputs))
            with torch.autocast(field.device.type, enabled=False):
                change = F.pixel_shuffle(layers.head(hidden.to(field.dtype)), self.patch)
                change = change[..., : self.grid[0], : self.grid[1]]
                field = field + sign * moved(change, order.argsort())
                step = prior.step(field, readings, noise)
                field = field + 3 * layers.trust * step
        return field

    def _hinted(
        self, priors: Sequence[Kriging], readings: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The field, and logarithms that hint at its error, `(batch, channels, y, x, hint)`.

        They are the local and the overall size of the network's correction, of the misfit that
        remains, and of the disagreement between the views.
        """
        with torch.autocast(readings.device.type, enabled=False):
            start = super()._estimate(priors, readings, noise)[0]
        count = 1 if self.training else len(self.orders)
        views = torch.stack(
            [self._improve(v, start, priors[1], readings, noise) for v in range(count)]
        )
        field = views.mean(0)
        if self.training:
            return field, field.new_zeros(_HINTS)
        squares = [
            (field - start) ** 2,
            priors[1].step(field, readings, noise) ** 2,
            views.var(0, correction=0),
        ]
        local = [F.avg_pool2d(s, 5, 1, 2, count_include_pad=False) for s in squares]
        overall = [s.mean((1, 2, 3), keepdim=True).expand_as(s) for s in squares]
        hints = (torch.stack([*local, *overall], -1) + 1e-6).log() / 2
        return field, F.pad(hints, (0, 1), value=1.0)

    def _estimate(
        self, priors: Sequence[Kriging], readings: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        field, hints = self._hinted(priors, readings, noise)
        return field, self.calibration * (hints * self.doubt).sum(-1).exp()

    def calibrate(self, examples: Sequence[Example]) -> None:
        """Regress the logarithm of the error, over kriging's, on the hints. Then scale it."""
        generator, rows = torch.Generator(self.scale.device).manual_seed(0), []
        for model, truth, readings, noise in examples:
            assert isinstance(model, ProbeNet)
            readings, noise = self.normalized(readings, noise)
            for some, present in gap_patterns(readings.flatten(1)):
                priors, sigma = model._priors(present), self._sigma(noise[some])
                field, hints = model._hinted(priors, readings[some], sigma)
                drawn = torch.stack([priors[1].error(sigma, generator) for _ in range(8)])
                expected = drawn.square().mean(0) + self.prior.rest
                excess = ((field - self._own(truth[some])) ** 2 / expected).log() / 2
                rows.append(torch.cat([hints, excess[..., None]], -1).flatten(0, -2))
        table = torch.cat(rows).double()
        hints, excess = table[table.isfinite().all(1)].split(_HINTS, 1)
        self.doubt.copy_((torch.linalg.pinv(hints.T @ hints, 1e-9) @ hints.T @ excess)[:, 0])
        super().calibrate(examples)
