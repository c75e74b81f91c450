"""4D-Var: the solution of the equation that best explains a window of readings.

The unknowns x are the first frame's modes within a disc, as departures from a guess, and the
logarithms of the `SETTINGS`. Levenberg–Marquardt steps minimize Σ misfit² / variance + Σ (x / s)²,
where s is each unknown's prior deviation. As in incremental 4D-Var, the misfit comes from a
resolved run of the solver, and its derivative from the equation linearized on the disc.

The constants were set on validation records, at Re 40 unless a comment says otherwise.
"""

import math
from dataclasses import dataclass, replace
from itertools import islice

import torch
from torch import Tensor

from simr import solver, spectral
from simr.flow import Equation
from simr.inference.assimilation import tangent
from simr.inference.assimilation.problem import Guess, Problem, Tick
from simr.inference.assimilation.tangent import SETTINGS, Disc
from simr.inference.assimilation.verdicts import MOST_SPEED, checked_size, late, typical

#: The Reynolds number at which the next three are given. Lower ones count as half of it at least.
_REFERENCE = 40.0
#: The disc's radius, and the power of Re that it grows with. 13.5 is no more accurate.
_RADIUS = 11.9, 0.25
#: The same for the solver's limit. With 21, clean records have twice the error.
_LIMIT = 26.0, 0.35
#: a, b and c of the deviation of a mode's real part, a k^−b exp(−k / c), fitted to the flow's
#: spectrum. c grows as √Re.
_SPECTRUM = 0.45, 0.75, 6.0
#: The usual wavenumber of the modes outside the disc, as a multiple of its radius.
_TAIL = 1.1
#: A guess is never taken to be surer than this share of that deviation.
_LEAST_DOUBT = 0.03
#: The prior deviation of a setting's logarithm, when it is free and when it is given.
FREE, _GIVEN = 0.5, 1e-6
#: A step of the solver is at most this long, and allows for a flow that speeds up by this much.
_LONGEST_STEP, _SPEED_MARGIN = 1 / 16, 0.5
#: No reading is taken to be more exact than this share of their rms, which is the solver's error.
_FLOOR = 5e-5
#: A misfit of this many deviations halves its reading's weight (Cauchy's loss).
_CAUCHY = 4.0
#: Frames join the search at once if their misfit is below this share of the readings' rms.
_REACH = 0.15
#: Derivatives are kept until the solution has moved by this share. Their own error is about 10%.
_MOVED = 0.03
#: The search ends when a step gains less than this share of the cost, or after so many steps: on
#: the whole window, and on its first frames.
_GAIN, _MOST_STEPS, _EARLY_STEPS = 0.03, 25, 4
#: The multiples of the prior's precision that damp a step, in the order in which they are tried.
_DAMPINGS = (0.0, 1e1, 1e2, 1e3, 1e4)


@dataclass(frozen=True)
class Run:
    """The solution for the unknowns `z`, which are in prior deviations.

    `path` has the modes at each step of `tangent`, and `states` those at each frame. `misfit` is
    `(frame, reading)`, with NaN for a missing reading.
    """

    z: Tensor
    reynolds: float
    speed: float
    path: Tensor
    states: Tensor
    misfit: Tensor


class Search:
    """The search in one window. `run` is the best solution so far.

    Args:
        problem: How the readings were made. Their noise is measured from the misfit.
        readings: `(frame, channels, sensor)`, with NaN for a missing one.
        guess: The prior. Without one, it is zero, with the flow's usual spectrum as its spread.
        start: The modes to start from, if not the guess's.
    """

    def __init__(
        self, problem: Problem, readings: Tensor, guess: Guess | None, start: Tensor | None = None
    ) -> None:
        self.problem, self.readings = problem, readings.flatten(1)
        self.size = checked_size(problem, readings)
        growth = max(problem.flow.reynolds / _REFERENCE, 0.5)
        radius, limit = (size * growth**power for size, power in (_RADIUS, _LIMIT))
        radius = max(radius, 2 * problem.flow.wavenumber)
        self.limit = math.ceil(max(limit, 2 * radius))
        self.guess = guess or Guess(readings.new_zeros(3, 2, dtype=torch.complex64))
        self.centre = spectral.with_limit(self.guess.modes, self.limit)
        self.disc = Disc(radius, self.centre)
        self.deviations = self._prior(growth)
        self.observe = problem.task.operator(self.centre)
        units = self.disc.modes(torch.eye(self.disc.size, device=readings.device))
        self._sensing = self.observe(units).flatten(1).T
        self.unit_power = problem.task.power(units)
        self._parts = math.ceil(problem.gap / tangent.STEP)
        self._leverage = torch.zeros_like(self.readings)
        #: The states at the last linearization, and its derivatives by `z`: of the disc's modes,
        #: `(frame, mode, unknown)`, and of the readings, `(frame, reading, unknown)`.
        self._linearized = self.derivatives = self.jacobian = torch.empty(0)
        z = torch.zeros_like(self.deviations)
        if start is not None:
            change = self.disc.vector(spectral.with_limit(start, self.limit) - self.centre)
            z[: len(change)] = change / self.deviations[: len(change)]
        self.run = self.solve(z, len(readings))

    def _prior(self, growth: float) -> Tensor:
        """Each unknown's deviation."""
        k, (size, power, cutoff) = self.disc.squares.sqrt(), _SPECTRUM
        usual = size * k**-power * torch.exp(-k / (cutoff * math.sqrt(growth)))
        known = self.guess.doubt * usual
        if self.guess.spread is not None:
            parts = spectral.with_limit(self.guess.spread, self.limit) * (1 + 1j) / math.sqrt(2)
            known = self.disc.vector(parts)
        settings = [FREE if self.problem.estimate_reynolds else _GIVEN, _GIVEN]
        return torch.cat([known.hypot(_LEAST_DOUBT * usual), k.new_tensor(settings)])

    def solve(self, z: Tensor, frames: int) -> Run:
        """Run the solver from the unknowns `z`."""
        change, settings = (z * self.deviations).split([self.disc.size, len(SETTINGS)])
        flow, path = self.problem.flow, [self.centre + self.disc.modes(change)]
        if self.problem.estimate_reynolds:
            factor = settings[0].clamp(-6 * FREE, 6 * FREE).exp().item()
            flow = replace(flow, reynolds=flow.reynolds * factor)
        equation, time = Equation(flow, self.centre), self.problem.gap / self._parts
        speed = min(MOST_SPEED, equation.speed(path[0]) + _SPEED_MARGIN)
        steps = math.ceil(time * max(self.limit * speed / solver.STABLE, 1 / _LONGEST_STEP))
        for _ in range((frames - 1) * self._parts):
            path.append(solver.integrate(equation, path[-1], time, steps))
        states = torch.stack(path[:: self._parts])
        misfit = self.readings[:frames] - self.observe(states).flatten(1)
        return Run(z, flow.reynolds, speed, torch.stack(path), states, misfit)

    def linearize(self) -> None:
        """Bring `derivatives` and `jacobian` up to date."""
        run, last = self.run, self._linearized
        if last.shape == run.states.shape and (last - run.states).norm() < _MOVED * last.norm():
            return
        flow, time = self.problem.at_reynolds(run.reynolds).flow, self.problem.gap / self._parts
        every = tangent.derivatives(flow, self.disc, run.path, time, run.speed)
        self.derivatives = torch.stack([*islice(every, 0, None, self._parts)]) * self.deviations
        self.jacobian, self._linearized = self._sensing @ self.derivatives, run.states

    def unresolved(self) -> Tensor:
        """The variance `(frame, 1)` that the first frame's modes outside the disc leave.

        Without a known spread, they are as large as those that the solution grows. Viscosity
        damps them.
        """
        run, spread, outside = self.run, self.guess.spread, ~self.disc.inside
        if spread is None:
            first = self.guess.doubt**2 * self.problem.task.power(run.states * outside).max()
        else:
            first = self.problem.task.power(spectral.with_limit(spread, self.limit) * outside + 0j)
        time = self.problem.gap * torch.arange(len(run.states)).to(first)[:, None]
        rate = (_TAIL * self.disc.radius) ** 2 / run.reynolds + self.problem.flow.drag
        return first * torch.exp(-2 * rate * time)

    def variance(self) -> Tensor:
        """The variance `(frame, 1)` of a reading's error.

        It follows the misfit, which keeps the first steps small, and ends at the true noise. A fit
        shrinks the misfit of a reading with leverage h by √(1 − h).
        """
        misfit = self.run.misfit / (1 - self._leverage[: len(self.run.misfit)]).sqrt()
        return max(typical(misfit[late(misfit)]), _FLOOR * self.size) ** 2 + self.unresolved()

    def weights(self, variance: Tensor) -> Tensor:
        """One over each reading's deviation: small for an outlier, and zero if it is missing."""
        return (variance + (self.run.misfit / _CAUCHY) ** 2).rsqrt().nan_to_num()

    def normal_equations(self, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The weighted Jacobian J, and the two sides of (JᵀJ + I) step = Jᵀ misfit − z."""
        scaled = (self.jacobian * weights[..., None]).flatten(0, 1).double()
        normal = scaled.T @ scaled
        normal.diagonal().add_(1)
        misfit = (self.run.misfit * weights).nan_to_num().flatten().double()
        return scaled, normal, scaled.T @ misfit - self.run.z

    def _step(self) -> bool:
        """Take one step, and say whether another is worth taking."""
        self.linearize()
        run, weights = self.run, self.weights(self.variance())

        def cost(run: Run) -> float:
            total = (run.misfit * weights).square().nansum() + run.z.square().sum()
            return float(total) if run.states.isfinite().all() else math.inf

        scaled, normal, pull = self.normal_equations(weights)
        for damping in _DAMPINGS:
            root, failed = torch.linalg.cholesky_ex(
                normal + damping * torch.eye(len(pull)).to(pull)
            )
            if failed:
                continue
            step = torch.cholesky_solve(pull[:, None], root)[:, 0]
            trial = self.solve(run.z + step.float(), len(run.states))
            if cost(trial) < cost(run):
                whitened = torch.linalg.solve_triangular(
                    root.float(), scaled.T.float(), upper=False
                )
                leverage = whitened.square().sum(0).view_as(weights)
                self.run, self._leverage[: len(weights)] = trial, leverage.clamp(max=0.99)
                return cost(trial) < (1 - _GAIN) * cost(run)
            if step @ pull < _GAIN * cost(run):
                break
        return False

    def fit(self, tick: Tick) -> None:
        """Fit ever more of the window, which keeps the search out of local minima.

        Each stage takes the frames that the solution already comes near, or half as many again.
        """
        frames, total = 0, len(self.readings)
        while frames < total:
            ahead = self.solve(self.run.z, total) if frames else self.run
            near = [
                typical(misfit) < _REACH * self.size or readings.isnan().all()
                for misfit, readings in zip(ahead.misfit, self.readings, strict=True)
            ]
            frames = min(total, max([*near, False].index(False), math.ceil(1.5 * frames), 1))
            self.run = ahead if frames == total else self.solve(ahead.z, frames)
            if self.readings[:frames].isnan().all():
                continue
            for _ in range(_MOST_STEPS if frames == total else _EARLY_STEPS):
                tick()
                if not self._step():
                    break
