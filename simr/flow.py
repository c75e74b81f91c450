"""Kolmogorov flow: its settings, its equation and its symmetries."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Generator, Tensor

from simr import spectral
from simr.errors import require


@dataclass(frozen=True)
class Flow:
    """Kolmogorov flow: incompressible, on the periodic square [0, 2π)², driven by (A sin ny, 0).

    Its vorticity ω = ∂v/∂x − ∂u/∂y obeys ∂ω/∂t + u·∇ω = Δω / Re − α ω − A n cos ny. Lengths, times
    and speeds are in the units of this equation, which are those of Chandler and Kerswell
    (J. Fluid Mech. 722, 2013).

    Args:
        reynolds: The Reynolds number Re, which is one over the viscosity.
        wavenumber: The number n of the forcing's periods across the square.
        amplitude: The forcing's strength A, an acceleration.
        drag: The rate α of linear friction, per unit of time.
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

    def budget[Array: (Tensor, np.ndarray)](self, vorticity: Array) -> Array:
        """The kinetic energy E, its dissipation D and its injection I, so that dE/dt = I − D.

        With ⟨·⟩ for the mean over the square, E = ⟨u² + v²⟩ / 2, D = ⟨ω²⟩ / Re + 2 α E and
        I = A ⟨u sin ny⟩ (Chandler and Kerswell, 2013, with drag added).

        Args:
            vorticity: Real fields `(..., y, x)`, or complex modes `(..., 2K + 1, K + 1)`, as a
                tensor or a NumPy array.

        Returns:
            E, D and I, `(3, ...)`. D and I are energies per unit of time.
        """
        modes = spectral.as_modes(vorticity)
        modes = spectral.with_limit(modes, max(spectral.limit_of(modes), self.wavenumber))
        velocity = spectral.velocity_modes(modes)
        energy = spectral.mean_square(velocity).sum(-1) / 2
        dissipation = spectral.mean_square(modes) / self.reynolds + 2 * self.drag * energy
        injection = -self.amplitude * velocity[..., 0, self.wavenumber, 0].imag
        return spectral.same_kind(torch.stack([energy, dissipation, injection]), vorticity)


class Equation:
    """The right-hand side of a flow, for modes with the limit, precision and device of `like`.

    The solver and the physics-informed losses share it. `linear` holds the decay rate of each
    mode, negated, and `explicit` gives the rest.
    """

    def __init__(self, flow: Flow, like: Tensor) -> None:
        self.limit = spectral.limit_of(like)
        require(
            self.limit >= flow.wavenumber,
            f"the grid cannot hold the forcing at wavenumber {flow.wavenumber}; raise the size",
        )
        ky, kx = spectral.wavenumbers(like)
        self.linear = -(ky**2 + kx**2) / flow.reynolds - flow.drag
        kx = torch.arange(-self.limit, self.limit + 1).to(kx)
        k = kx + 1j * kx[:, None]
        self._to_velocity = torch.where(k == 0, 0, 1 / k.conj())
        self._from_square = -0.25j * (k.conj() / spectral.product_grid(self.limit)) ** 2
        forced = (k == 1j * flow.wavenumber).to(k.dtype)
        self._forcing = forced * (-flow.amplitude * flow.wavenumber / 2)

    def _advect(self, velocity: Tensor) -> Tensor:
        """The plane of the forcing minus the curl of ∇·(u ⊗ u), from that of u + iv.

        Only the trace-free stress has a curl, and (u + iv)² = u² − v² + 2i uv holds all of it. So
        one complex transform each way is enough, where u·∇ω takes five real ones.
        """
        half = torch.addcmul(self._forcing, self._from_square, spectral.squared(velocity))
        return half.flip(-2, -1).conj_physical_().add_(half)

    def explicit_on_plane(self, vorticity: Tensor) -> Tensor:
        """`explicit`, from and to `spectral.to_plane`'s layout."""
        return self._advect(self._to_velocity * vorticity)

    def explicit(self, vorticity: Tensor) -> Tensor:
        """Advection and forcing."""
        return spectral.from_plane(self.explicit_on_plane(spectral.to_plane(vorticity)))

    def tendency(self, vorticity: Tensor) -> Tensor:
        """∂ω/∂t."""
        return self.explicit(vorticity) + self.linear * vorticity

    def residual(self, velocity: Tensor, gap: float) -> Tensor:
        """The residual of the velocity equation, with pressure projected out.

        (u[t + 1] − u[t]) / gap − P(−∇·(u ⊗ u) + f) − Δu / Re + drag · u, at frame t. The modes
        `(..., frames, 2, ky, kx)` need not be divergence-free; the result has one frame fewer.
        """
        now, later = velocity[..., :-1, :, :, :], velocity[..., 1:, :, :, :]
        u, v = spectral.to_plane(now).unbind(-3)
        advection = spectral.velocity_modes(spectral.from_plane(self._advect(u + 1j * v)))
        return (later - now) / gap - advection - self.linear * now

    def speeds(self, vorticity: Tensor) -> Tensor:
        """The largest |u| + |v| of each field, `(...)`."""
        velocity = self._to_velocity * spectral.to_plane(vorticity.detach())
        size = spectral.product_grid(self.limit)
        phase = torch.exp(torch.arange(size).to(velocity) * (-2j * math.pi * self.limit / size))
        velocity = spectral.plane_to_grid(velocity) * (phase[:, None] * phase)
        return (velocity.real.abs() + velocity.imag.abs()).amax((-2, -1))

    def speed(self, vorticity: Tensor) -> float:
        """The largest |u| + |v| in a batch."""
        return self.speeds(vorticity).max().item()


def apply_symmetry(flow: Flow, modes: Tensor, shift: Tensor, glide: Tensor, turn: Tensor) -> Tensor:
    """Map vorticity modes `(batch, ..., ky, kx)` to other solutions, one symmetry a sample.

    `turn` rotates by π. `glide` counts shifts of half a forcing period in y, each with x → −x
    and ω → −ω. `shift` is any distance in x.
    """
    shift, glide, turn = (a.reshape(-1, *[1] * (modes.ndim - 1)) for a in (shift, glide, turn))
    modes = torch.where(turn, modes.conj(), modes)
    modes = torch.where(glide % 2 == 1, -modes.flip(-2).roll(1, -2).conj(), modes)
    return spectral.seen_from(modes, -glide * math.pi / flow.wavenumber, -shift)


def random_symmetry(flow: Flow, modes: Tensor, generator: Generator) -> Tensor:
    """Apply an independent, uniformly drawn symmetry to each sample."""
    draw = torch.rand(3, len(modes), generator=generator, device=modes.device)
    glide = (draw[1] * 2 * flow.wavenumber).long()
    return apply_symmetry(flow, modes, 2 * math.pi * draw[0], glide, draw[2] < 0.5)
