"""A filter for long records from many sensors: a step of the solver, then one of kriging.

A twin runs beside it, from a start and with readings that are as wrong as the filter's own may be.
Where the readings determine the field the two come together, so their distance is the error.
"""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise

import torch
from torch import Generator, Tensor

from simr import solver, spectral
from simr.data.simulation import needed_limit
from simr.errors import require
from simr.flow import Equation
from simr.inference.assimilation import start, verdicts
from simr.inference.assimilation.gains import FIELD, FORECAST, Gain
from simr.inference.assimilation.problem import SPAN, Fit, Problem, Tick
from simr.inference.assimilation.verdicts import beyond, clipped_rms, typical
from simr.runtime import devices
from simr.sensors import add_noise, rms

# The constants were set on validation records at Re 1000.
#: The limit, as a multiple of what the flow's statistics need. At Re 1000, the cut then costs an
#: RMSE of 0.02.
_MARGIN = 1.4
#: The shares of a misfit's variance that the first frame's kriging and the filter take for noise.
#: The second grows in steps of a factor of two, up to the third, where the noise outweighs the
#: forecast's error.
_FIRST_NUGGET, _NUGGET, _MOST_NUGGET = 0.005, 0.3, 20.0
#: One reading in so many is left out of the start, to measure its error.
_HELD_OUT = 16
#: The core of a vortex stays below this multiple of the readings' rms.
_WILD = 6.0
#: A reading is an outlier if its misfit is this many times the usual, and this share of the rms.
_FAR, _NOTABLE = 20.0, 0.3
#: The twin closes in more slowly than the estimate does, and is on average this much further off.
_SLOWER = 1.6
#: The most frames that are held at once.
_MOST_FRAMES = 128


def _first_states(
    problem: Problem,
    early: Tensor,
    read: Callable[[int], Tensor],
    size: float,
    generator: Generator,
    tick: Tick,
) -> Tensor:
    """The first frame's estimate and its twin, `(2, ky, kx)`, from readings of rms `size`."""
    task, counts = problem.task, early.isfinite().sum(1)
    first = early[2 * counts >= counts.max()][0]  # A later frame stands in for a missing one.
    limit = (spectral.product_grid(math.ceil(_MARGIN * needed_limit(problem.flow))) - 1) // 3
    like = first.new_zeros(2 * limit + 1, limit + 1, dtype=torch.complex64)
    held = torch.randperm(len(first), generator=generator, device=first.device) % _HELD_OUT == 0
    used = (first.abs() < _WILD * size) & ~held
    gain = Gain(task, FIELD, like, used)
    guess = gain(first[None, used], _FIRST_NUGGET)[0]
    window = read(start.frames_in(start.STAGES[-1][0], problem, guess)).masked_fill(held, math.nan)
    with torch.enable_grad():
        state = start.refined(problem, guess, window, size, tick)
    # The twin's error has the pattern of kriging's, and the size of that at the held-out sensors.
    # They say nothing of a hole, where kriging's relative error is near one and stays so.
    doubt = gain.kriging.error(first.new_full([1], _FIRST_NUGGET**0.5), generator)[0]
    misfit = (first - task.read(state).flatten())[held]
    missed = rms(misfit[misfit.abs() < _WILD / 2 * size])
    scale = size if math.isnan(missed) else max(missed / rms(doubt), size * rms(doubt) ** 3)
    return torch.stack([state, state + scale * task.vorticity(doubt, limit)])


class _Filter:
    """The estimate and its twin, `(2, ky, kx)`, at the frame that is next to be corrected."""

    def __init__(self, problem: Problem, read: Callable[[int], Tensor], tick: Tick) -> None:
        early = read(_MOST_FRAMES)
        self.problem, self.size = problem, verdicts.checked_size(problem, early)
        self.generator = Generator(early.device).manual_seed(0)
        self.states = _first_states(problem, early, read, self.size, self.generator, tick)
        self.equation = Equation(problem.flow, self.states)
        self.gain = Gain(problem.task, FORECAST, self.states)

    def correct(self, readings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Take in a frame. Give the forecast's misfit, the twin's distance there, and outliers."""
        own, twin = self.problem.task.read(self.states).flatten(1)
        misfit, apart = readings - own, twin - own
        if misfit.isnan().all():
            return misfit, apart, misfit > 0
        usual, noise = max(clipped_rms(misfit), rms(apart) / 2), typical(misfit)
        outliers = misfit.abs() > max(_FAR * usual, _NOTABLE * self.size)
        misfit = misfit.masked_fill(outliers, math.nan)
        error = max(rms(apart), beyond(rms(misfit), noise), 1e-6 * self.size)
        nugget = min(_NUGGET + (noise / error) ** 2, _MOST_NUGGET)
        nugget = _NUGGET * 2 ** math.floor(math.log2(nugget / _NUGGET))
        both = torch.stack([misfit, add_noise(misfit - apart, noise, self.generator)])
        self.states = self.states + self.gain(both.nan_to_num(), nugget)
        return misfit, apart, outliers

    def advance(self) -> None:
        """Forecast the next frame."""
        gap, speed = self.problem.gap, self.equation.speed(self.states)
        require(speed < verdicts.MOST_SPEED, verdicts.BLEW_UP)
        steps = solver.stable_steps(self.equation, gap, speed)
        self.states = solver.integrate(self.equation, self.states, gap, steps)

    def run(self, readings: Tensor, tick: Tick) -> Fit:
        """Filter readings `(frame, reading)`, and judge the later half of them."""
        problem, task, frames = self.problem, self.problem.task, []
        for frame in readings:
            tick()
            misfit, apart, outliers = self.correct(frame)
            own, twin = self.states
            frames.append((own, misfit, apart, outliers, task.power(twin - own)))
            self.advance()
        states, misfit, apart, outliers, squares = map(torch.stack, zip(*frames, strict=True))
        kept = verdicts.late(misfit)
        sizes = typical(misfit[kept]), rms(misfit[kept]), rms(apart[kept])
        noise, total, expected = sizes if kept.any() else (0.0, 0.0, 0.0)
        # The twin cannot see what is wrong with the equation or its cut, but the sensors can.
        seen = (misfit.square().nanmean(1) - noise**2).nan_to_num()
        errors = ((squares / _SLOWER**2).maximum(seen) / task.power(states)).sqrt()
        fault = verdicts.unexplained(problem, beyond(total, expected), noise, self.size)
        outliers = outliers.unflatten(1, (task.channels, -1))
        held_out = beyond(total, noise) / self.size
        fit = Fit(states, errors, outliers, problem.flow.reynolds, noise, held_out, fault)
        return verdicts.determined(fit)


def filter_record(
    problem: Problem, read: Callable[[int, int], Tensor], frames: int, tick: Tick
) -> Iterator[Fit]:
    """Filter a record, in stretches of about `SPAN`. The arguments are those of `fit_record`."""

    def flat(stop: int, first: int = 0) -> Tensor:
        return read(first, min(stop, frames)).float().flatten(1)

    length = max(3, min(_MOST_FRAMES, round(SPAN / problem.gap)))
    ends = torch.linspace(0, frames, math.ceil(frames / length) + 1).round().int().tolist()
    with torch.no_grad(), devices.reused_memory():
        running = _Filter(problem, flat, tick)
    for first, stop in pairwise(ends):
        with torch.no_grad(), devices.reused_memory():
            fit = running.run(flat(stop, first), tick)
        yield fit
