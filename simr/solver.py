"""Time stepping: batched, differentiable, and in the precision and on the device of its input."""

import math

import torch
from torch import Tensor

from simr import spectral
from simr.errors import SimrError, require
from simr.flow import Equation, Flow, RealEquation

#: RK4 is stable while step × limit × speed stays below 2√2.
STABLE = 2.8
#: A Courant number at which the error of the step is far below 1e-4 over a few time units.
ACCURATE = 1.4
_LONGEST_STEP = 0.05
_CHECK_EVERY = 0.5
_TOO_FAST = 1e3
#: Up to this limit, matrix products are faster than FFTs (measured on AVX2).
_MATRIX_LIMIT = 38


def integrate(equation: Equation, modes: Tensor, time: float, steps: int) -> Tensor:
    """Advance vorticity modes in equal steps of integrating-factor RK4.

    Viscosity and drag are exact. Nothing is checked, so nothing waits for a GPU.
    """
    if equation.limit > _MATRIX_LIMIT:
        return _runge_kutta(equation, modes, time / steps, steps)
    batch = modes.reshape(-1, *modes.shape[-2:])
    with torch.autocast(modes.device.type, enabled=False):
        real = RealEquation(equation, batch)
        parts = _runge_kutta(real, spectral.to_real(batch), time / steps, steps)
    return spectral.from_real(parts).view(modes.shape)


def _runge_kutta(equation: Equation | RealEquation, modes: Tensor, dt: float, steps: int) -> Tensor:
    half = torch.exp(equation.linear * dt / 2).to(modes.dtype)
    for _ in range(steps):
        decayed = half * modes
        a = half * equation.explicit(modes)
        b = equation.explicit(decayed.add(a, alpha=dt / 2))
        c = equation.explicit(decayed.add(b, alpha=dt / 2))
        d = equation.explicit(half * decayed.add(c, alpha=dt))
        modes = (half * decayed.add(a.add(b + c, alpha=2), alpha=dt / 6)).add(d, alpha=dt / 6)
    return modes


def euler_step(equation: Equation, modes: Tensor, dt: float) -> Tensor:
    """One forward Euler step, which leaves `Equation.residual` zero."""
    return modes + dt * equation.tendency(modes)


def unresolved_fraction(modes: Tensor) -> Tensor:
    """The rms of the two outermost rings of modes, relative to the whole field's."""
    ky, kx = spectral.wavenumbers(modes)
    outer = torch.maximum(ky.abs(), kx) > spectral.limit_of(modes) - 2
    total = spectral.mean_square(modes).clamp(min=torch.finfo(ky.dtype).tiny)
    return (spectral.mean_square(modes * outer) / total).sqrt()


class UnderResolved(SimrError):
    """The flow has scales that are too fine for the grid."""


def check_resolved(flow: Flow, modes: Tensor, tolerance: float) -> None:
    """Raise `UnderResolved` if the `unresolved_fraction` of any field passes `tolerance`."""
    tail = unresolved_fraction(modes).max().item() if tolerance < 1 else 0.0
    if tail > tolerance:
        raise UnderResolved(
            f"under-resolved at Re {flow.reynolds:g}: the smallest scales hold {tail:.1e} of the "
            f"vorticity (at most {tolerance:.0e} is allowed); raise --size or lower --reynolds"
        )


def evolve(
    flow: Flow, modes: Tensor, time: float, courant: float = ACCURATE, tolerance: float = math.inf
) -> Tensor:
    """Advance vorticity modes by `time`, in steps chosen from the flow's speed as it changes.

    Raises `SimrError` if the run blows up or `unresolved_fraction` passes `tolerance`.
    """
    require(0 <= time < math.inf, f"time must be zero or more, not {time}")
    equation = Equation(flow, modes)
    stages = math.ceil(time / _CHECK_EVERY)
    for stage in range(stages):
        span = time / stages
        speed = equation.speed(modes.detach()) + abs(flow.amplitude) * span / 2
        require(
            speed < _TOO_FAST,
            f"the flow's speed is {speed:.3g}, where 1 is usual; give it in the equation's units",
        )
        # The integrating factor loses accuracy when the forced mode decays within one step.
        decay = flow.wavenumber**2 / flow.reynolds + flow.drag
        rate = max(equation.limit * speed, STABLE / _LONGEST_STEP, 10 * decay) / courant
        modes = integrate(equation, modes, span, math.ceil(span * rate))
        finite = modes.isfinite().all()
        require(
            finite, f"the run blew up by t = {(stage + 1) * span:.3g}; lower the Courant number"
        )
        check_resolved(flow, modes.detach(), tolerance)
    return modes
