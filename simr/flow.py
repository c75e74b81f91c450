"""Kolmogorov flow: its settings, its equation and its symmetries."""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Generator, Tensor

from simr import spectral
from simr.errors import require


@dataclass(frozen=True)
class Flow:
    """Incompressible flow on [0, 2π)², driven by the body force (A sin ny, 0).

    ∂ω/∂t + u·∇ω = Δω / Re − drag · ω − A n cos ny
    """

    reynolds: float = 40.0
    wavenumber: int = 4
    amplitude: float = 1.0
    drag: float = 0.0

    def __post_init__(self) -> None:
        require(0 < self.reynolds < math.inf, f"reynolds must be positive, not {self.reynolds}")
        require(self.wavenumber >= 1, f"wavenumber must be 1 or more, not {self.wavenumber}")
        require(math.isfinite(self.amplitude), f"amplitude must be finite, not {self.amplitude}")
        require(0 <= self.drag < math.inf, f"drag must be zero or more, not {self.drag}")

    def budget(self, vorticity: Tensor) -> Tensor:
        """The energy, its dissipation and its injection, stacked on a first axis, from modes."""
        velocity = spectral.velocity_modes(vorticity)
        energy = spectral.mean_square(velocity).sum(-1) / 2
        dissipation = spectral.mean_square(vorticity) / self.reynolds + 2 * self.drag * energy
        injection = -self.amplitude * velocity[..., 0, self.wavenumber, 0].imag
        return torch.stack([energy, dissipation, injection])


class Equation:
    """The right-hand side of a flow, for modes with the limit, precision and device of `like`.

    The solver and the physics-informed losses share it. `linear` holds the decay rate of each
    mode, negated, and `explicit` gives the rest. `reynolds`, `(batch, 1, 1)`, gives each field a
    Reynolds number of its own in place of the flow's.
    """

    def __init__(self, flow: Flow, like: Tensor, reynolds: Tensor | None = None) -> None:
        self.limit = spectral.limit_of(like)
        require(
            self.limit >= flow.wavenumber,
            f"the grid cannot hold the forcing at wavenumber {flow.wavenumber}; raise the size",
        )
        size = spectral.product_grid(self.limit)
        self.grid = (size, size)
        ky, kx = spectral.wavenumbers(like)
        self.linear = (
            -(ky**2 + kx**2) / (flow.reynolds if reynolds is None else reynolds) - flow.drag
        )
        forced = (ky.abs() == flow.wavenumber) & (kx == 0)
        self.forcing = (forced.to(ky) * (-flow.amplitude * flow.wavenumber / 2)).to(like.dtype)
        self._to_velocity = spectral.biot_savart(ky, kx)
        self._shear = (kx**2 - ky**2).to(like.dtype)
        self._stretch = (kx * ky).to(like.dtype)

    def _advect(self, velocity: Tensor) -> Tensor:
        """The forcing minus the curl of ∇·(u ⊗ u).

        Only the trace-free stress has a curl, so uv and v² − u² are all that it takes.
        """
        u, v = spectral.to_grid(velocity, self.grid).unbind(-3)
        shear = spectral.to_modes(u * v, self.limit)
        stretch = spectral.to_modes((v - u) * (v + u), self.limit)
        return torch.addcmul(self.forcing, self._shear, shear).addcmul(self._stretch, stretch)

    def explicit(self, vorticity: Tensor) -> Tensor:
        """Advection and forcing."""
        return self._advect(self._to_velocity * vorticity.unsqueeze(-3))

    def tendency(self, vorticity: Tensor) -> Tensor:
        """∂ω/∂t."""
        return self.explicit(vorticity) + self.linear * vorticity

    def residual(self, velocity: Tensor, gap: float) -> Tensor:
        """The residual of the velocity equation, with pressure projected out.

        (u[t + 1] − u[t]) / gap − P(−∇·(u ⊗ u) + f) − Δu / Re + drag · u, at frame t. The modes
        `(..., frames, 2, ky, kx)` need not be divergence-free; the result has one frame fewer.
        """
        now, later = velocity[..., :-1, :, :, :], velocity[..., 1:, :, :, :]
        forces = self._to_velocity * self._advect(now).unsqueeze(-3) + self.linear * now
        return (later - now) / gap - forces

    def speed(self, vorticity: Tensor) -> float:
        """The largest |u| + |v| in a batch."""
        velocity = spectral.to_grid(self._to_velocity * vorticity.unsqueeze(-3), self.grid)
        return velocity.abs().sum(-3).max().item()


@lru_cache(maxsize=64)
def _matrices(limit: int, dtype: torch.dtype, device: torch.device) -> list[Tensor]:
    """`RealEquation`'s factors, in the order of their use."""
    with torch.inference_mode(False):
        k = torch.arange(limit + 1, dtype=torch.float64)
        square, twice = k[:, None, None] ** 2 + k**2, torch.where(k > 0, 2, 1)
        to_stream = torch.where(square > 0, 1 / square, 0)
        # u and −v are the derivatives in y and in x of the stream function.
        y, x, signs = spectral.real_transform(limit, [(1, 0), (0, 1)])
        forward = [to_stream, y * twice, (x * twice).mT, signs]
        # Integrating by parts moves the derivatives of the stress onto the waves.
        y, x, signs = spectral.real_transform(limit, [(0, 0), (1, 1)])
        back = [-signs.mT / (2 * y.shape[1]) ** 2, x, y.mT, k**2 - k[:, None, None] ** 2]
        return [factor.to(device, dtype).contiguous() for factor in forward + back]


class RealEquation:
    """An `Equation` for one batch of modes in `spectral.to_real`'s layout.

    Its transforms are matrix products, which beat FFTs where there are few modes.
    """

    def __init__(self, equation: Equation, like: Tensor) -> None:
        count = equation.limit + 1
        self.linear = equation.linear.expand(like.shape)[:, :count].transpose(0, 1).contiguous()
        self._forcing = spectral.to_real(equation.forcing[None])
        to_stream, *self._transforms, shear = _matrices(
            equation.limit, self.linear.dtype, like.device
        )
        # Factors that span the batch make for long, vectorized loops.
        self._to_stream = to_stream.expand_as(self.linear).contiguous().expand(2, 1, -1, -1, -1)
        self._shear = shear.expand_as(self.linear).contiguous()
        self._forcing = self._forcing.expand(4, *self.linear.shape).contiguous()

    def explicit(self, vorticity: Tensor) -> Tensor:
        """Advection and forcing: (∂yy − ∂xx)(uv) − ∂xy(v² − u²) − A n cos ny."""
        along_y, along_x, unfold, fold, back_x, back_y = self._transforms
        _, points, count = along_y.shape
        x = along_y.bmm((self._to_stream * vorticity).view(8, count, -1))
        velocity = unfold.bmm(x.view(8, -1, count).bmm(along_x).view(2, 4, -1))
        u, v = velocity.unbind()
        stress = velocity * v
        stress[1].addcmul_(u, u, value=-1)
        x = fold.bmm(stress).view(8, -1, points).bmm(back_x)
        shear, stretch = back_y.bmm(x.view(8, points, -1)).view(2, *vorticity.shape).unbind()
        return torch.addcmul(stretch, self._shear, shear).add_(self._forcing)


def apply_symmetry(flow: Flow, modes: Tensor, shift: Tensor, glide: Tensor, turn: Tensor) -> Tensor:
    """Map vorticity modes `(batch, ..., ky, kx)` to other solutions, one symmetry a sample.

    `turn` rotates by π. `glide` counts shifts of half a forcing period in y, each with x → −x
    and ω → −ω. `shift` is any distance in x.
    """
    shift, glide, turn = (a.reshape(-1, *[1] * (modes.ndim - 1)) for a in (shift, glide, turn))
    ky, kx = spectral.wavenumbers(modes)
    modes = torch.where(turn, modes.conj(), modes)
    modes = torch.where(glide % 2 == 1, -modes.flip(-2).roll(1, -2).conj(), modes)
    return (
        modes
        * torch.exp(-1j * kx * shift)
        * torch.exp(-1j * ky * glide * math.pi / flow.wavenumber)
    )


def random_symmetry(flow: Flow, modes: Tensor, generator: Generator) -> Tensor:
    """Apply an independent, uniformly drawn symmetry to each sample."""
    draw = torch.rand(3, len(modes), generator=generator, device=modes.device)
    glide = (draw[1] * 2 * flow.wavenumber).long()
    return apply_symmetry(flow, modes, 2 * math.pi * draw[0], glide, draw[2] < 0.5)
