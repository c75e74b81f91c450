"""Advance 16 fields of 128² by 2 time units, to 1e-4, with this solver and with its peers.

Every scheme of every solver gets the fewest steps that bring the worst field within 1e-4 of
exponax's float64 answer. A time runs from fields on the grid to fields on the grid. Compilation
is left out.
"""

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

from benchmarks import work
from benchmarks.timing import medians, record
from simr import solver, spectral
from simr.data import frozen_test_set
from simr.flow import Equation, Flow

FLOW, SIZE, TIME, TOLERANCE = Flow(), 128, 2.0, 1e-4
BOX = ((0, 2 * math.pi),) * 2
#: Takes fields `(16, y, x)` and a number of steps. The peers' own axes are (x, y).
Advance = Callable[[Tensor, int], Tensor]


def ours(fields: Tensor, steps: int) -> Tensor:
    """Integrating-factor RK4."""
    modes = spectral.to_modes(fields, SIZE // 3)
    modes = solver.integrate(Equation(FLOW, modes), modes, TIME, steps)
    return spectral.to_grid(modes, (SIZE, SIZE))


def _in_jax(make: Callable[[float], Callable]) -> Advance:
    """A peer's step on one spectrum, compiled into a loop over a batch."""

    @cache
    def compiled(steps: int) -> Callable:
        step = make(TIME / steps)

        def run(field: jax.Array) -> jax.Array:
            modes = jax.lax.fori_loop(0, steps, lambda _, m: step(m), jnp.fft.rfft2(field.T))
            return jnp.fft.irfft2(modes).T

        return jax.jit(jax.vmap(run))

    return lambda fields, steps: torch.tensor(np.asarray(compiled(steps)(fields.numpy())))


def with_exponax(order: int) -> Advance:
    """Exponential time differencing. exponax's vorticity has the other sign."""

    def make(dt: float) -> Callable:
        stepper = exponax.stepper.KolmogorovFlowVorticity(
            2, 2 * math.pi, SIZE, dt, diffusivity=1 / FLOW.reynolds, convection_scale=-1, drag=0,
            order=order,
        )  # fmt: skip
        return lambda modes: stepper.step_fourier(modes[None])[0]

    return _in_jax(make)


def with_jax_cfd(scheme: Callable) -> Advance:
    """Runge–Kutta for advection, and an implicit step for viscosity."""
    forcing = partial(forcings.kolmogorov_forcing, k=FLOW.wavenumber, offsets=((0, 0), (0, 0)))
    grid = grids.Grid((SIZE, SIZE), domain=BOX)
    return _in_jax(
        partial(scheme, equations.NavierStokes2D(1 / FLOW.reynolds, grid, forcing_fn=forcing))
    )


def with_torch_cfd(stepper: torch.nn.Module) -> Advance:
    """jax-cfd's schemes, ported to torch."""
    grid = torch_grids.Grid((SIZE, SIZE), domain=BOX)
    forcing = torch_forcings.KolmogorovForcing(
        grid=grid, wave_number=FLOW.wavenumber, diam=2 * math.pi, offsets=((0, 0), (0, 0)),
        vorticity=True,
    )  # fmt: skip
    equation = torch_spectral.NavierStokes2DSpectral(
        1 / FLOW.reynolds, grid, forcing_fn=forcing, step_fn=stepper
    )
    return lambda fields, steps: (
        torch.fft.irfft2(equation(torch.fft.rfft2(fields.mT), TIME / steps, steps)[0]).mT
    )


def fewest_steps(error: Callable[[int], float]) -> int:
    """The fewest steps within the tolerance, to 4%, by doubling and then halving the gap."""
    low, high = 16, 32
    while not error(high) <= TOLERANCE:
        assert high < 2048, "this solver does not converge to the reference"
        low, high = high, 2 * high
    while high > 1.04 * low + 1:
        middle = (low + high) // 2
        low, high = (low, middle) if error(middle) <= TOLERANCE else (middle, high)
    return high


@torch.no_grad()
def main(device: torch.device) -> None:
    """Search, time and record. The peers are timed on a CPU alone."""
    assert device.type == "cpu", "the solvers are compared on a CPU"
    fields = spectral.to_grid(frozen_test_set("re40").modes[:16], (SIZE, SIZE)).contiguous()
    with jax.enable_x64():
        reference = with_exponax(4)(fields.double(), 400)

    @cache
    def error(advance: Advance, steps: int) -> float:
        gaps = (advance(fields, steps) - reference).flatten(1).norm(dim=1)
        return (gaps / reference.flatten(1).norm(dim=1)).max().item()

    schemes = ("crank_nicolson_rk2", "crank_nicolson_rk3", "crank_nicolson_rk4", "imex_rk_sil3")
    solvers = {
        "simr, RK4": ours,
        **{f"exponax, order {order}": with_exponax(order) for order in (2, 3, 4)},
        **{f"jax-cfd, {name}": with_jax_cfd(getattr(time_stepping, name)) for name in schemes},
        "torch-cfd, RK2": with_torch_cfd(torch_spectral.IMEXStepper(order=2)),
        "torch-cfd, RK4": with_torch_cfd(torch_spectral.RK4CrankNicolsonStepper()),
    }
    steps = {name: fewest_steps(partial(error, advance)) for name, advance in solvers.items()}
    works = {name: partial(advance, fields, steps[name]) for name, advance in solvers.items()}
    rows = {
        name: {"steps": steps[name], "error": error(solvers[name], steps[name]), "seconds": seconds}
        for name, seconds in medians(works, device, rounds=5).items()
    }
    needed = {key: 16 * steps["simr, RK4"] * n for key, n in work.solver_step(SIZE // 3).items()}
    record("solver", {"rows": rows} | needed, device, "exponax", "jax", "jax-cfd", "torch-cfd")
