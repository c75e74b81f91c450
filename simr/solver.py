"""Time stepping: batched, differentiable, and in the precision and on the device of its input."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from simr import spectral
from simr.errors import require
from simr.flow import Equation, Flow
from simr.runtime import devices

#: RK4 is stable while the Courant number, step × limit × speed, stays below 2√2.
STABLE = 2.8
#: The relative L2 error that `evolve` allows by default.
TOLERANCE = 1e-4
#: Modes and steps are chosen anew after this many turnover times, 1 / rms vorticity. The last stage
#: needs the most modes, since its errors have no time to fade, so it is short.
_STAGE, _LAST_STAGE = 2.0, 0.7
#: Beyond these a run takes hours, and the cause is more likely a wrong unit or Reynolds number.
_TOO_FAST, _TOO_FINE = 1e3, 512

# The model of the error. Its constants were set so that 14 kinds of run, from Re 1 to 1000 and
# from turbulent, smooth, noisy and nearly laminar fields, ended within the tolerance.
#: Errors grow by e in this many turnover times. Growth beyond the second number is not made up for.
_CHAOS, _MOST_GROWTH = 10.0, 30.0
#: A small-scale error fades at this share of its viscous rate, but this much of it reaches the
#: large scales, and lasts.
_FADING, _LASTING = 0.5, 0.04
#: The spectrum's tail is read at this share of the limit, below the modes that the cut distorts.
_PROBE = 0.8
#: A wave turns at about this share of wavenumber × top speed, since most of the flow is slower.
_TURNING = 0.2
#: A wave soon leaves the fastest spot, so a step is as stable as with this many modes fewer. A
#: stage that is checked, and run again if it fails, can risk the second number.
_LEAVING, _RISKED = 5, 8
#: Eddies that are weaker than this share of their field are followed as if they had it.
_WEAKEST = 0.01
#: A plan aims at this share of the tolerance, which leaves room for the spectrum to grow.
_AIM = 0.8


def integrate(equation: Equation, modes: Tensor, time: float, steps: int) -> Tensor:
    """Advance vorticity modes in equal steps. Nothing is checked, so nothing waits for a GPU.

    For ∂ω/∂t = Lω + N(ω), this is the classical fourth-order Runge–Kutta scheme applied to
    exp(−Lt) ω (Lawson, SIAM J. Numer. Anal. 4, 1967), so viscosity and drag are exact.

    Args:
        equation: The right-hand side, made for modes like these.
        modes: Complex, `(..., 2K + 1, K + 1)`.
        time: How far to advance, in the equation's units.
        steps: The number of steps. Each must be shorter than `STABLE` / (K × top speed).

    Returns:
        The later modes, with the same shape.
    """
    dt, slope, plane = time / steps, equation.explicit_on_plane, spectral.to_plane(modes)
    half = spectral.to_plane(torch.exp(equation.linear * dt / 2)).to(modes.dtype)
    for _ in range(steps):
        decayed = half * plane
        a = half * slope(plane)
        b = slope(decayed.add(a, alpha=dt / 2))
        c = slope(decayed.add(b, alpha=dt / 2))
        d = slope(half * decayed.add(c, alpha=dt))
        plane = (half * decayed.add(a.add(b + c, alpha=2), alpha=dt / 6)).add(d, alpha=dt / 6)
    return spectral.from_plane(plane)


def stable_steps(equation: Equation, time: float, speed: float) -> int:
    """The fewest steps of `integrate` that are stable for a turbulent flow of this top speed."""
    return max(1, math.ceil(time * (equation.limit - _LEAVING) * speed / STABLE))


def euler_step(equation: Equation, modes: Tensor, dt: float) -> Tensor:
    """One forward Euler step, which leaves `Equation.residual` zero."""
    return modes + dt * equation.tendency(modes)


def _batch_size(limit: int, like: Tensor) -> int:
    """How many fields fit a CPU's cache, or fill a GPU."""
    return max(1, (2**24 if like.is_cuda else 2**18) // spectral.product_grid(limit) ** 2)


def in_batches(step: Callable[[Tensor], Tensor], modes: Tensor) -> Tensor:
    """Apply `step` to batches that fit a CPU's cache, or fill a GPU."""
    size = _batch_size(spectral.limit_of(modes), modes)
    return torch.cat([step(batch) for batch in modes.split(size)])


def _batches(limits: Tensor) -> Iterator[tuple[int, Tensor]]:
    """Gather fields by the limit that they need. Yield a limit, and fields that run with it."""
    # A call of torch costs as much as this many modes, so a few fields join a finer group.
    overhead = 2**20 if limits.is_cuda else 5000
    full = [(spectral.product_grid(limit) - 1) // 3 for limit in limits.tolist()]
    tops: list[int] = []
    for limit in sorted(set(full), reverse=True):
        if not tops or full.count(limit) * (tops[-1] ** 3 - limit**3) > overhead * limit:
            tops.append(limit)
    for top, below in zip(tops, [*tops[1:], 0], strict=True):
        group = ((below < limits) & (limits <= top)).nonzero()[:, 0]
        for index in group.tensor_split(math.ceil(len(group) / _batch_size(top, limits))):
            yield top, index


def _speeds(flow: Flow, equation: Equation, modes: Tensor, span: float) -> Tensor:
    """Each field's top speed, with what the forcing may add in `span`."""
    speeds = equation.speeds(modes) + abs(flow.amplitude) * span / 2
    top = speeds.max().item()
    require(
        top < _TOO_FAST,
        f"the flow's speed is {top:.3g}, where 1 is usual; give it in the equation's units",
    )
    return speeds


def _at_courant(flow: Flow, span: float, courant: float, modes: Tensor) -> Tensor:
    """Advance a batch on its own modes."""
    equation = Equation(flow, modes)
    speed = _speeds(flow, equation, modes, span).max().item()
    # The integrating factor loses accuracy when the forced mode decays within one step.
    decay = flow.wavenumber**2 / flow.reynolds + flow.drag
    steps = math.ceil(span * max(equation.limit * speed, 10 * decay) / courant)
    later = integrate(equation, modes, span, steps)
    require(later.isfinite().all(), "the run blew up; lower the Courant number")
    return later


@dataclass(frozen=True)
class _Stage:
    """A `span` of a run of length `time`, after which `left` remains."""

    flow: Flow
    span: float
    left: float
    time: float
    tolerance: float

    def _harm(self, k: Tensor) -> Tensor:
        """The part of the tolerance that a unit error at wavenumber k takes, by the run's end."""
        fading = torch.exp(-_FADING * k**2 / self.flow.reynolds * self.left)
        return fading.clamp(min=_LASTING) / self.tolerance

    def _limits(self, rings: Tensor, share: float) -> Tensor:
        """The fewest modes for each field, given its `_shares`.

        What lies beyond a limit is either seen, or extrapolated as an exponential tail.
        """
        k = torch.arange(math.ceil(rings.shape[-1] / _PROBE) + 1, device=rings.device)
        beyond = torch.nn.functional.pad(rings[:, 1:], (0, len(k) + 1 - rings.shape[-1]))
        beyond = beyond.flip(-1).cumsum(-1).flip(-1).sqrt()
        tail = torch.maximum(beyond, beyond[:, (_PROBE * k).long()] ** (1 / _PROBE))
        enough = tail * self._harm(k) <= share
        return ((k + 1) * ~enough).amax(-1).clamp(min=3 * self.flow.wavenumber)

    def _steps(self, rings: Tensor, speeds: Tensor, share: float) -> Tensor:
        """The fewest steps for each field that are both accurate and stable.

        In a unit of time, RK4 gets a wave of frequency f wrong by f (f × step)⁴ / 120. That adds up
        for as long as the wave lives.
        """
        k = torch.arange(rings.shape[-1]).to(rings)
        decay = k**2 / self.flow.reynolds + self.flow.drag
        frequency = _TURNING * k * speeds[:, None] + _FADING * decay
        error = frequency**5 / 120 / (decay + 1 / self.time) * self._harm(k)
        accurate = ((error * rings.sqrt()).norm(dim=-1) / share) ** 0.25
        stable = ((k[-1] - _RISKED) * speeds - decay[-1]) / STABLE
        return (self.span * torch.maximum(accurate, stable)).clamp(min=1)

    def run(self, modes: Tensor, limits: Tensor | None = None, failed: int = 0) -> Tensor:
        """Advance each field as its spectrum asks, and again if the outcome asks for more."""
        before = _shares(modes)
        limits = self._limits(before, _AIM) if limits is None else limits
        require(
            limits.max() <= max(_TOO_FINE, 2 * spectral.limit_of(modes)),
            f"at Re {self.flow.reynolds:g} these fields need wavenumbers beyond {_TOO_FINE}; "
            "lower the Reynolds number or the time",
        )
        parts = []
        for limit, index in _batches(limits):
            start = spectral.with_limit(modes[index], limit)
            equation = Equation(self.flow, start)
            speeds = _speeds(self.flow, equation, start, self.span)
            rings = torch.nn.functional.pad(before[index], (0, limit + 1 - before.shape[-1]))
            steps = self._steps(rings, speeds, _AIM).max().item()
            if failed:  # Those steps may have been unstable, so take no risk now.
                steps = max(
                    steps, failed / _PROBE, self.span * limit * speeds.max().item() / STABLE
                )
            later = integrate(equation, start, self.span, math.ceil(steps))
            rings = _shares(later)
            needed = self._limits(rings, 1).clamp(min=limit)
            again = (needed > limit) | (self._steps(rings, speeds, 1) > math.ceil(steps))
            parts.append((index[~again], later[~again]))
            if again.any():
                redone = self.run(modes[index[again]], needed[again], math.ceil(steps))
                parts.append((index[again], redone))
        top = max(spectral.limit_of(part) for _, part in parts)
        order = torch.cat([index for index, _ in parts]).argsort()
        return torch.cat([spectral.with_limit(part, top) for _, part in parts])[order]


def _shares(modes: Tensor) -> Tensor:
    """Each ring's mean square, relative to that of the eddies: the part that varies in x.

    Weak eddies on a parallel flow can grow to its size, and their errors grow with them.
    """
    rings = spectral.ring_squares(modes.detach())
    whole = rings.sum(-1, keepdim=True)
    eddies = whole - modes.detach()[..., 0].abs().square().sum(-1, keepdim=True)
    return rings / eddies.maximum(whole * _WEAKEST**2).clamp(min=torch.finfo(rings.dtype).tiny)


def advance(
    flow: Flow,
    modes: Tensor,
    time: float,
    courant: float | None = None,
    tolerance: float = TOLERANCE,
) -> Tensor:
    """`evolve` for modes `(batch, ky, kx)`. The result keeps the limit that the run ended with."""
    require(0 <= time < math.inf, f"time must be zero or more, not {time}")
    finite = spectral.mean_square(modes).isfinite().all()
    require(finite, "the vorticity has values that are not finite, or far too large")
    require(courant is None or courant > 0, f"the Courant number must be positive, not {courant}")
    least = 50 * torch.finfo(modes.dtype).eps
    require(tolerance >= least, f"the tolerance must be {least:.0e} or more in this precision")
    left = time
    look = "simulating {l_bar}{bar}| {remaining} left"
    bar = tqdm(total=time, bar_format=look, delay=2, leave=False, disable=None)
    with bar, devices.reused_memory():
        while left > 0 and len(modes):
            # The forcing alone would make a vorticity of about √(A n) in one turnover.
            square = spectral.mean_square(modes.detach()).max().item()
            turnovers = left * math.sqrt(max(square, abs(flow.amplitude) * flow.wavenumber))
            early = left * (1 - _LAST_STAGE / turnovers) if turnovers > 2 * _LAST_STAGE else left
            span = early / max(1, math.ceil(early / left * turnovers / _STAGE))
            growth = math.exp(min(turnovers / _CHAOS, math.log(_MOST_GROWTH)))
            left -= span
            if courant is None:
                modes = _Stage(flow, span, left, time, max(tolerance / growth, least)).run(modes)
            else:
                modes = in_batches(partial(_at_courant, flow, span, courant), modes)
            bar.update(span)
    return modes


def evolve[Array: (Tensor, np.ndarray)](
    flow: Flow,
    vorticity: Array,
    time: float,
    courant: float | None = None,
    tolerance: float = TOLERANCE,
) -> Array:
    """Advance vorticity by `time`, under ∂ω/∂t + u·∇ω = Δω / Re − α ω − A n cos ny.

    The method is pseudospectral with the 2/3 rule (Orszag, J. Atmos. Sci. 28, 1971), and steps as
    in `integrate`. As the run goes on, each field gets the modes and the steps that `tolerance`
    needs, judged from the tail of its spectrum. They may be fewer or more than its grid holds.
    Gradients flow from the result to `vorticity`.

    Args:
        flow: The equation's settings.
        vorticity: Real fields `(..., y, x)` on [0, 2π)², or complex modes `(..., 2K + 1, K + 1)`,
            as a tensor or a NumPy array, in the equation's units.
        time: How far to advance, in the equation's units. An eddy turns in about 0.5 at Re 40.
        courant: If given, nothing adapts to `tolerance`: the run keeps the modes that it was given,
            and step × K × top speed is this number, at most `STABLE`. That is the cheap way to
            get statistics from a long run.
        tolerance: The relative L2 error allowed in each field. The flow is chaotic, so this holds
            for some tens of turnovers, and no solver can follow a field for ever.

    Returns:
        The later vorticity, with the type, shape, precision and device of the given one.

    Raises:
        SimrError: If the vorticity is not finite, or far too strong or too fine to follow.
    """
    modes = spectral.as_modes(vorticity)
    later = advance(flow, modes.reshape(-1, *modes.shape[-2:]), time, courant, tolerance)
    later = later.reshape(*modes.shape[:-2], *later.shape[-2:])
    if vorticity.real.dtype != vorticity.dtype:
        return spectral.same_kind(spectral.with_limit(later, spectral.limit_of(modes)), vorticity)
    rows, columns = vorticity.shape[-2:]
    return spectral.same_kind(spectral.to_grid(later, (rows, columns)), vorticity)
