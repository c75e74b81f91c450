"""A classic physics-informed neural network (Raissi et al., 2019): a function of x, y and t."""

import math
from itertools import pairwise

import torch
from torch import Generator, Tensor, nn

from simr.flow import Flow
from simr.inference.assimilation import Problem


class CoordinateNetwork(nn.Module):
    """Maps points (x, y, t) to the stream function and the vorticity, periodically in space."""

    def __init__(self, span: float, width: int = 64, layers: int = 4, harmonics: int = 4) -> None:
        super().__init__()
        self.span, self.harmonics = span, harmonics
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise([4 * harmonics + 1, *[width] * layers]):
            self.layers.extend([nn.Linear(inputs, outputs), nn.SiLU()])
        self.layers.append(nn.Linear(width, 2))

    def forward(self, points: Tensor) -> Tensor:
        k = torch.arange(1, self.harmonics + 1).to(points)
        angles, weights = (points[:, :2, None] * k).flatten(1), (2 / k).repeat(2)
        time = 4 * points[:, 2:] / self.span - 2
        return self.layers(torch.cat([weights * angles.cos(), weights * angles.sin(), time], 1))


def residuals(network: nn.Module, flow: Flow, points: Tensor) -> tuple[Tensor, Tensor]:
    """The residuals of the vorticity equation and of Δψ = ω, by automatic differentiation."""
    points = points.requires_grad_()

    def gradient(values: Tensor) -> Tensor:
        return torch.autograd.grad(values.sum(), points, create_graph=True)[0].T

    psi, omega = network(points).T
    (psi_x, psi_y, _), (omega_x, omega_y, omega_t) = gradient(psi), gradient(omega)
    diffusion = (gradient(omega_x)[0] + gradient(omega_y)[1]) / flow.reynolds - flow.drag * omega
    forcing = -flow.amplitude * flow.wavenumber * torch.cos(flow.wavenumber * points[:, 1])
    transport = omega_t - psi_y * omega_x + psi_x * omega_y - diffusion - forcing
    return transport, gradient(psi_x)[0] + gradient(psi_y)[1] - omega


def fit_pinn(
    problem: Problem,
    readings: Tensor,
    size: int,
    steps: int,
    rate: float = 1e-2,
    weight: float = 3.0,
) -> Tensor:
    """Vorticity `(frame, y, x)` on a `size`² grid, from vorticity readings `(frame, sensor)`.

    Adam minimizes `weight` × the misfit plus the residuals, at 256 new random points each step.
    """
    device, times = readings.device, problem.gap * torch.arange(len(readings)).to(readings)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = CoordinateNetwork(float(times[-1])).to(device)

    def at(positions: Tensor) -> Tensor:
        stamps = times.repeat_interleave(len(positions))[:, None]
        return torch.cat([positions.to(times).repeat(len(times), 1), stamps], 1)

    sensors, generator = at(problem.task.positions), Generator(device).manual_seed(0)
    box = times.new_tensor([2 * math.pi, 2 * math.pi, float(times[-1])])
    optimizer = torch.optim.Adam(network.parameters(), rate, betas=(0.9, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, steps)
    for _ in range(steps):
        points = box * torch.rand(256, 3, generator=generator, device=device)
        transport, poisson = residuals(network, problem.flow, points)
        misfit = network(sensors)[:, 1] - readings.flatten()
        optimizer.zero_grad()
        (
            weight * misfit.square().mean() + transport.square().mean() + poisson.square().mean()
        ).backward()
        optimizer.step()
        schedule.step()
    ticks = 2 * math.pi * torch.arange(size) / size
    with torch.no_grad():
        return network(at(torch.cartesian_prod(ticks, ticks).flip(1)))[:, 1].view(-1, size, size)
