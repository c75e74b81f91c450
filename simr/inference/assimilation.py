"""4D-Var: the solution of the equation that best explains a record of readings.

The unknown is the initial vorticity of a window, with a Gaussian prior about a first guess. It is
found by Gauss–Newton steps. As in incremental 4D-Var, the misfit comes from a resolved run of the
solver, and the Jacobian from a coarser one, which runs one perturbed copy for each unknown.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from simr import solver, spectral
from simr.errors import require
from simr.flow import Equation, Flow
from simr.sensors import Task, rms

#: The length of a window, in time units: well within the flow's time of predictability.
SPAN = 3.0
#: A fit fails if its error on held-out sensors, beyond their noise, passes this share of their rms.
TOLERANCE = 0.15
_NUDGE, _FLOOR = 1e-3, 5e-4


@dataclass(frozen=True)
class Problem:
    """A flow, its sensors, the time between frames, and the readings' standard deviation.

    With `estimate_reynolds`, the flow's Reynolds number is only where the search starts.
    """

    flow: Flow
    task: Task
    gap: float
    noise: float = 0.0
    estimate_reynolds: bool = False

    def __post_init__(self) -> None:
        require(
            0 < self.gap <= SPAN, f"the gap must be positive and at most {SPAN:g}, not {self.gap}"
        )
        require(0 <= self.noise < math.inf, f"the noise must be zero or more, not {self.noise}")
        require(self.flow.reynolds <= 500, "assimilation is limited to Reynolds numbers up to 500")


@dataclass(frozen=True)
class Fit:
    """Vorticity modes for each frame, and the error on held-out sensors (see `TOLERANCE`)."""

    states: Tensor
    reynolds: float
    held_out_error: float

    @property
    def failed(self) -> bool:
        """Whether the fit must not be trusted."""
        return not self.held_out_error <= TOLERANCE


@dataclass(frozen=True)
class Guess:
    """Vorticity modes for a window's first frame and, if known, each one's rms error."""

    modes: Tensor
    spread: Tensor | None = None


class _Search:
    """The search in one window. `z` holds the unknowns, in prior standard deviations."""

    def __init__(self, problem: Problem, readings: Tensor, guess: Guess | None) -> None:
        self.problem, self.readings = problem, readings.flatten(1)
        self.size = rms(self.readings.nan_to_num()) / math.sqrt(
            self.readings.isfinite().float().mean()
        )
        growth = max(problem.flow.reynolds / 40, 0.5)
        self.radius = max(11.9 * growth**0.25, 2 * problem.flow.wavenumber)
        self.coarse = spectral.rounded_limit(self.radius)
        self.fine = spectral.rounded_limit(max(18.5 * growth**0.5, self.coarse))
        zero = torch.zeros(3, 2, dtype=torch.complex64, device=readings.device)
        self.guess = spectral.with_limit(guess.modes if guess else zero, self.fine)
        self.directions, self.scales = self._prior(growth, guess)
        self.z = self.scales.new_zeros(len(self.scales))
        self.observers = {
            limit: problem.task.operator(spectral.with_limit(zero, limit))
            for limit in (self.coarse, self.fine)
        }
        self.linearized: Tensor | None = None

    def _prior(self, growth: float, guess: Guess | None) -> tuple[Tensor, Tensor]:
        """A unit field for each unknown, and its standard deviation. The last unknown is log Re."""
        like = spectral.with_limit(self.guess, self.coarse)
        ky, kx = spectral.wavenumbers(like)
        k = torch.hypot(ky, kx)
        rows, columns = ((k <= self.radius) & ((kx > 0) | (ky > 0))).nonzero().T
        fields, count = like.new_zeros(2, len(rows), *like.shape), torch.arange(len(rows))
        for field, value in zip(fields, (1 + 0j, 1j), strict=True):
            field[count, rows, columns] = value
            field[count, -rows, 0] += value.conjugate() * (columns == 0)
        k = k[rows, columns]
        deviation = 0.45 * k**-0.75 * torch.exp(-k / (6 * growth**0.5))
        if guess:
            deviation = deviation.clamp(max=0.01 * growth)
        if guess and guess.spread is not None:
            spread = spectral.with_limit(guess.spread, self.coarse)[rows, columns]
            deviation = (spread**2 / 2 + 1e-3 * deviation**2).sqrt()
        reynolds = deviation.new_full((1,), 0.5 if self.problem.estimate_reynolds else 0.0)
        return torch.cat([*fields, like.new_zeros(1, *like.shape)]), torch.cat(
            [deviation, deviation, reynolds]
        )

    def reynolds(self, z: Tensor) -> Tensor:
        return self.problem.flow.reynolds * (z[..., -1] * self.scales[-1]).exp()

    def initial(self, z: Tensor) -> Tensor:
        change = torch.tensordot((z * self.scales).to(self.guess), self.directions, 1)
        return self.guess + spectral.with_limit(change, self.fine)

    def _stepper(self, limit: int) -> Callable[[Tensor, Tensor, int], Iterator[Tensor]]:
        """A run of the solver whose step is stable for the present estimate."""
        flow, gap = self.problem.flow, self.problem.gap
        speed = 0.5 + Equation(flow, self.guess).speed(self.initial(self.z))
        steps = math.ceil(gap * max(limit * min(speed, 20) / solver.STABLE, 16))

        def run(modes: Tensor, reynolds: Tensor, frames: int) -> Iterator[Tensor]:
            equation = Equation(flow, modes, reynolds[:, None, None])
            yield modes
            for _ in range(frames - 1):
                modes = solver.integrate(equation, modes, gap, steps)
                yield modes

        return run

    def states(self, z: Tensor, frames: int) -> Tensor:
        """The resolved runs for candidates `z`, `(candidate, frame, ky, kx)`."""
        return torch.stack(
            [*self._stepper(self.fine)(self.initial(z), self.reynolds(z), frames)], 1
        )

    def misfit(self, z: Tensor, frames: int) -> Tensor:
        return self.readings[:frames] - self.observers[self.fine](self.states(z, frames)).flatten(2)

    def jacobian(self, frames: int) -> Tensor:
        """How each reading changes with each unknown, `(unknown, frame, reading)`."""
        base = spectral.with_limit(self.initial(self.z), self.coarse)
        modes = torch.cat([base + _NUDGE * self.directions, base[None]])
        reynolds = self.reynolds(self.z).repeat(len(modes))
        reynolds[-2] *= math.exp(_NUDGE)
        run, observe = self._stepper(self.coarse), self.observers[self.coarse]
        batch = len(modes) if modes.is_cuda else 64
        seen = torch.cat(
            [
                torch.stack([observe(state).flatten(1) for state in run(m, r, frames)], 1)
                for m, r in zip(modes.split(batch), reynolds.split(batch), strict=True)
            ]
        )
        return (seen[:-1] - seen[-1]) * (self.scales / _NUDGE)[:, None, None]

    def _weights(self, misfit: Tensor, used: Tensor) -> Tensor:
        """One over each reading's error, which is kept near the misfit so that steps stay small.

        Scales too fine to be among the unknowns add an error that decays from the first frame on.
        """
        reynolds = float(self.reynolds(self.z))
        level = max(self.problem.noise, 0.7 * rms(misfit[used]), _FLOOR * self.size)
        time = self.problem.gap * torch.arange(len(misfit)).to(misfit)[:, None]
        unresolved = (
            0.02 * self.size * reynolds / 40 * torch.exp(-(self.radius**2) / reynolds * time)
        )
        return used / (level**2 + unresolved**2).sqrt()

    def improve(self, frames: int, used: Tensor, rounds: int, reuse: bool = False) -> None:
        """Take Levenberg–Marquardt steps on the readings `used` of the first `frames` frames."""
        used = used[:frames]
        if not used.any():
            return
        misfit = self.misfit(self.z[None], frames)[0]
        damping = torch.cat([self.z.new_ones(1), torch.logspace(0.3, 5, 7).to(self.z)]).double()
        for _ in range(rounds):
            if not reuse or self.linearized is None:
                self.linearized = self.jacobian(frames)
            weights = self._weights(misfit, used)
            jacobian = (self.linearized * weights).flatten(1).double()
            if not jacobian.isfinite().all():
                return
            values, vectors = torch.linalg.eigh(jacobian @ jacobian.T)

            def cost(z: Tensor, misfit: Tensor, weights: Tensor = weights) -> Tensor:
                scaled = torch.where(used, misfit * weights, 0).square().sum((-2, -1))
                return (scaled + z.square().sum(-1)).nan_to_num(math.inf)

            before = cost(self.z, misfit)
            for _ in range(1 if frames == 1 else 3):
                pull = jacobian @ torch.where(used, misfit * weights, 0).flatten().double() - self.z
                steps = ((pull @ vectors / (values + damping[:, None])) @ vectors.T).float()
                candidates = self.z + torch.cat([steps, steps / 2])
                misfits = self.misfit(candidates, frames)
                least, best = cost(candidates, misfits).min(0)
                gain = 1 - least / cost(self.z, misfit)
                if gain > 0:
                    self.z, misfit = candidates[best], misfits[best]
                if not gain > 0.02:
                    break
            if cost(self.z, misfit) > 0.9 * before:
                return

    def held_out_error(self, held: Tensor) -> float:
        """The rms error beyond the noise, relative to the readings, after the first third."""
        misfit = self.misfit(self.z[None], len(held))[0]
        late = held.clone()
        late[: max(1, len(held) // 3)] = False
        error = rms(misfit[late if late.any() else held])
        return math.sqrt(max(error**2 - 1.3 * self.problem.noise**2, 0)) / self.size


def _held_out(present: Tensor) -> Tensor:
    """All readings `(frame, channels, sensor)` of a fixed random eighth of the working sensors.

    It is four sensors at least: fewer can agree with a wrong field by chance.
    """
    working = present.any(0).any(0).nonzero()[:, 0]
    require(
        len(working) >= 8, f"only {len(working)} sensors have readings in a window; that is too few"
    )
    order = torch.randperm(len(working), generator=torch.Generator().manual_seed(0))
    held = torch.zeros_like(present)
    held[..., working[order[: max(4, len(working) // 8)]]] = True
    return held & present


@torch.no_grad()
def fit_window(problem: Problem, readings: Tensor, guess: Guess | None = None) -> Fit:
    """Fit readings `(frame, channels, sensor)`, in which NaN is a missing one.

    Without a `guess`, the search starts from an interpolation of the first frame and takes in
    ever more frames, which keeps it out of local minima.
    The fit is scored on sensors that it has not seen, and then takes them in too.
    """
    readings, frames = readings.float(), len(readings)
    require(frames >= 3, f"assimilation needs at least 3 frames, not {frames}")
    present = readings.isfinite()
    held = _held_out(present).flatten(1)
    require(readings.nan_to_num().any(), "all readings in a window are zero")
    present = present.flatten(1)
    search = _Search(problem, readings, guess)
    if guess is None:
        for count in sorted(
            {1, *(1 + math.ceil(share * (frames - 1)) for share in (0.15, 0.3, 0.6))} - {frames}
        ):
            search.improve(count, present & ~held, rounds=3 if count > 1 else 1)
    search.improve(frames, present & ~held, rounds=8)
    found = float(search.reynolds(search.z))
    if not 1 / 1.25 < found / problem.flow.reynolds < 1.25 and 10 < found <= 500:
        # The grids were chosen for another Reynolds number.
        start = Guess(search.initial(search.z))
        search = _Search(
            replace(problem, flow=replace(problem.flow, reynolds=found)), readings, start
        )
        search.improve(frames, present & ~held, rounds=8)
    error = search.held_out_error(held)
    search.improve(frames, present, rounds=1, reuse=True)
    return Fit(search.states(search.z[None], frames)[0], float(search.reynolds(search.z)), error)


def window_starts(frames: int, gap: float) -> list[int]:
    """The first frames of windows that overlap by half. The last ends with the record."""
    length = min(frames, max(3, round(SPAN / gap) + 1))
    return [*range(0, frames - length, max(1, length // 2)), frames - length]


def fit_record(
    problem: Problem,
    read: Callable[[int, int], Tensor],
    frames: int,
    first_guess: Callable[[Tensor], Guess | None],
) -> Iterator[tuple[int, Fit]]:
    """Fit a long record in windows that overlap by half, each started from the one before.

    `read(start, stop)` gives readings, and `first_guess` turns a window's into a guess, or None.
    Each fit comes with the index of its first frame, cut to the frames that are new: the late
    frames of a window are the accurate ones. A fit that fails is tried again from nothing.
    """
    starts = window_starts(frames, problem.gap)
    length, done, previous, earlier = frames - starts[-1], 0, None, 0
    for start in starts:
        readings = read(start, start + length)
        guess = (
            first_guess(readings) if previous is None else Guess(previous.states[start - earlier])
        )
        fit = fit_window(problem, readings, guess)
        if fit.failed and guess is not None:
            fit = min(fit, fit_window(problem, readings), key=lambda f: f.held_out_error)
        yield done, replace(fit, states=fit.states[done - start :])
        if problem.estimate_reynolds and not fit.failed:
            problem = replace(problem, flow=replace(problem.flow, reynolds=fit.reynolds))
        done, previous, earlier = start + length, fit, start
