"""The equation, linearized about a solution, as matrices on the modes within a disc."""

import math
from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor

from simr import spectral
from simr.flow import Flow
from simr.solver import STABLE

#: The longest step. On Re 40 fields, halving it changes a derivative's error from 9.5% to 9.3%:
#: the rest comes from the modes outside the disc.
STEP = 0.25
#: The settings whose logarithms follow the modes in a vector of unknowns.
SETTINGS = ("reynolds", "gap")


class Disc:
    """The modes with 0 < |k| ≤ `radius` as real vectors: real parts, then imaginary parts.

    Of each pair k and −k, which are conjugate, one is kept. `like` gives the limit and the device
    of the modes that go in and come out.
    """

    def __init__(self, radius: float, like: Tensor) -> None:
        self.radius, self.like = radius, like
        ky, kx = spectral.wavenumbers(like)
        self.inside = torch.hypot(ky, kx) <= radius
        rows, self.kx = (self.inside & ((kx > 0) | (ky > 0))).nonzero().T
        self.ky = ky[rows, 0].long()
        self.squares = (self.ky**2 + self.kx**2).repeat(2).float()
        self.size = len(self.squares)

    def vector(self, modes: Tensor) -> Tensor:
        """`(..., size)` from modes `(..., ky, kx)`."""
        values = modes[..., self.ky, self.kx]
        return torch.cat([values.real, values.imag], -1)

    def modes(self, vector: Tensor) -> Tensor:
        """The inverse of `vector`, with zeros outside the disc."""
        values = torch.complex(*vector.float().chunk(2, -1))
        modes = values.new_zeros(*values.shape[:-1], *self.like.shape)
        modes[..., self.ky, self.kx] = values
        on_axis = self.kx == 0
        modes[..., -self.ky[on_axis], 0] = values[..., on_axis].conj()
        return modes

    def advection(self, base: Tensor) -> Tensor:
        """The derivative of −u·∇ω at the vorticity modes `base`, `(size, size)`.

        A change a in the mode p changes the tendency of the mode k by
        (p × q)(1/|q|² − 1/|p|²) base[q] a, where q = k − p.
        """
        base = spectral.with_limit(base, 2 * int(self.kx.max()))
        whole = torch.cat([base, base[:, 1:].flip(0, 1).roll(1, 0).conj()], 1)

        def coupling(py: Tensor, px: Tensor) -> Tensor:
            qy, qx = self.ky[:, None] - py, self.kx[:, None] - px
            inverse = 1 / (qy**2 + qx**2).clamp(min=1) - 1 / (py**2 + px**2)
            return (px * qy - py * qx) * inverse * whole[qy, qx]

        direct, conjugate = coupling(self.ky, self.kx), coupling(-self.ky, -self.kx)
        columns = torch.cat([direct + conjugate, 1j * (direct - conjugate)], 1)
        return torch.cat([columns.real, columns.imag])


def _exponential(matrix: Tensor, largest: float) -> Tensor:
    """exp(matrix), to fourth order, given a bound on its eigenvalues' size.

    It takes half the products of `torch.linalg.matrix_exp`, whose precision would be wasted.
    """
    parts = 2 ** max(0, math.ceil(math.log2(largest / STABLE)))
    part = matrix / parts
    square = part @ part
    series = torch.addmm(part + square / 2, square, part / 6 + square / 24)
    series.diagonal().add_(1)
    return torch.linalg.matrix_power(series, parts)


def derivatives(
    flow: Flow, disc: Disc, states: Tensor, step: float, speed: float
) -> Iterator[Tensor]:
    """How each state of a solution changes with the first, and with the `SETTINGS`.

    Over each step, the derivative is multiplied by exp(step × A), where A is the equation's
    derivative at the mean of the step's two ends.

    Args:
        flow: The equation.
        disc: The modes that may change.
        states: The solution's vorticity modes, `(time, ky, kx)`.
        step: The time between states, at most `STEP`.
        speed: A bound on the flow's speed.

    Yields:
        A matrix `(disc.size, disc.size + 2)` for each state.
    """
    viscous = disc.squares / flow.reynolds
    largest = step * math.hypot(disc.radius * speed, float(viscous.max()) + flow.drag)
    product = torch.eye(disc.size + len(SETTINGS), device=states.device)
    yield product[: disc.size]
    for before, after in pairwise(states):
        base = (before + after) / 2
        modes = disc.advection(base) - torch.diag(viscous + flow.drag)
        settings = torch.stack([viscous * disc.vector(base), disc.vector(after - before) / step], 1)
        rates = torch.nn.functional.pad(torch.cat([modes, settings], 1), (0, 0, 0, len(SETTINGS)))
        product = _exponential(step * rates, largest) @ product
        yield product[: disc.size]
