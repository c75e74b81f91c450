"""Other people's solvers, each as a function from fields `(batch, y, x)` to later fields."""

import math
from collections.abc import Callable
from functools import cache, partial

import exponax
import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax_cfd.base import forcings, grids
from jax_cfd.spectral import equations, time_stepping
from torch import Tensor
from torch_cfd import forcings as torch_forcings
from torch_cfd import grids as torch_grids
from torch_cfd import spectral as torch_spectral

from simr import spectral
from simr.flow import Flow

BOX = ((0, 2 * math.pi),) * 2
Advance = Callable[[Tensor], Tensor]


def _exponax(order: int, flow: Flow, size: int, dt: float) -> Callable:
    """Exponential time differencing. exponax's vorticity has the other sign."""
    stepper = exponax.stepper.KolmogorovFlowVorticity(
        2, 2 * math.pi, size, dt, diffusivity=1 / flow.reynolds, convection_scale=-1,
        drag=-flow.drag, order=order,
    )  # fmt: skip
    return lambda modes: stepper.step_fourier(modes[None])[0]


def _jax_cfd(flow: Flow, size: int, dt: float) -> Callable:
    """Runge–Kutta for advection, and Crank–Nicolson for viscosity."""
    forcing = partial(forcings.kolmogorov_forcing, k=flow.wavenumber, offsets=((0, 0), (0, 0)))
    grid = grids.Grid((size, size), domain=BOX)
    equation = equations.NavierStokes2D(1 / flow.reynolds, grid, flow.drag, forcing_fn=forcing)
    return time_stepping.crank_nicolson_rk3(equation, dt)


def _loop(step: Callable, steps: int, fields: jax.Array) -> jax.Array:
    """The peers' own axes are (x, y)."""
    modes = jax.lax.fori_loop(0, steps, lambda _, m: jax.vmap(step)(m), jnp.fft.rfft2(fields.mT))
    return jnp.fft.irfft2(modes).mT


@cache
def _with_any_step(make: Callable, flow: Flow, size: int) -> Callable:
    return jax.jit(lambda dt, steps, fields: _loop(make(flow, size, dt), steps, fields))


def _in_jax(make: Callable, flow: Flow, size: int, dt: float, steps: int, timed: bool) -> Advance:
    """A timed run is compiled for its own step. A search compiles once for all steps."""
    if timed:
        run = jax.jit(partial(_loop, make(flow, size, dt), steps))
    else:
        run = partial(_with_any_step(make, flow, size), dt, steps)
    return lambda fields: torch.tensor(np.asarray(run(fields.numpy())))


def _torch_cfd(flow: Flow, size: int, dt: float, steps: int, timed: bool) -> Advance:
    """jax-cfd's five-stage scheme, ported to torch."""
    grid = torch_grids.Grid((size, size), domain=BOX)
    forcing = torch_forcings.KolmogorovForcing(
        grid=grid, wave_number=flow.wavenumber, diam=2 * math.pi, offsets=((0, 0), (0, 0)),
        vorticity=True,
    )  # fmt: skip
    equation = torch_spectral.NavierStokes2DSpectral(
        1 / flow.reynolds, grid, drag=flow.drag, forcing_fn=forcing,
        step_fn=torch_spectral.RK4CrankNicolsonStepper(),
    )  # fmt: skip
    return lambda fields: torch.fft.irfft2(equation(torch.fft.rfft2(fields.mT), dt, steps)[0]).mT


#: Each library's fastest schemes. Those of second order need four times the steps.
PEERS = {
    "exponax, order 3": partial(_in_jax, partial(_exponax, 3)),
    "exponax, order 4": partial(_in_jax, partial(_exponax, 4)),
    "jax-cfd, RK3": partial(_in_jax, _jax_cfd),
    "torch-cfd, RK4": _torch_cfd,
}


def batch_size(size: int) -> int:
    """The peers get batches that fit the cache, as simr's solver does."""
    return max(1, 2**18 // size**2)


def solver(name: str, flow: Flow, time: float, size: int, steps: int, timed: bool) -> Advance:
    """A peer that works on a grid of `size`, from and to the fields' own grid."""
    run = PEERS[name](flow, size, time / steps, steps, timed)

    def advance(fields: Tensor) -> Tensor:
        start = spectral.resample(fields, (size, size))
        later = torch.cat([run(batch) for batch in start.split(batch_size(size))])
        return spectral.resample(later, spectral.shape_of(fields))

    return advance
